// Making elements. Text only ever becomes text nodes, so a name cannot become markup.

/** Makes an element. `tag` may have classes, as in "p.soft". A property with a hyphen is an attribute. */
export function make(tag, ...parts) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name || "div");
  node.classList.add(...classes);
  const properties = parts[0]?.constructor === Object ? parts.shift() : {};
  for (const [key, value] of Object.entries(properties)) {
    if (value === undefined) continue;
    if (key.includes("-")) node.setAttribute(key, value);
    else node[key] = value;
  }
  return fill(node, ...parts);
}

/** Replaces an element's children. Those that are false, null or empty are left out. */
export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return node;
}

/** Fills an element unless it would look the same, since a button that is replaced during a click loses that. */
export function refill(node, ...children) {
  const fresh = fill(node.cloneNode(), ...children);
  if (!fresh.isEqualNode(node)) node.replaceChildren(...fresh.childNodes);
}

/** Makes a button. The `key` presses it while it is in the part of the page that has the keyboard. */
export function button(label, onclick, {key, look = ""} = {}) {
  const hint = key && make("kbd", {ariaHidden: "true"}, key === "delete" ? "Del" : key.toUpperCase());
  return make(`button${look}`, {type: "button", onclick, "data-key": key}, make("span", label), hint);
}

/** Makes a row of buttons, of which one is on. `choices` maps each value to its label. */
export function toggle(label, choices, onchange) {
  const buttons = Object.entries(choices).map(([value, text], position) => {
    const node = button(text, () => {
      for (const other of buttons) other.ariaPressed = other === node;
      onchange(value);
    });
    node.ariaPressed = position === 0;
    return node;
  });
  return make(".toggle", {role: "group", ariaLabel: label}, buttons);
}

export const byId = id => document.getElementById(id);
export const number = count => count.toLocaleString("en");
export const counted = (count, noun, plural = `${noun}s`) => `${number(count)} ${count === 1 ? noun : plural}`;

/** The address of a person's page. The browser's history keeps it, so it has a face's key and no name. */
export const linkTo = ({key}) => `#person?key=${key}`;

/** Keeps a name's writing direction from spilling into the words around it. */
export const named = name => make("bdi", name);

export const empty = (title, advice) => make(".empty", make("h2", title), advice && make("p.soft", advice));
export const working = text => make(".empty", {role: "status"}, make(".spinner"), make("p.soft", text));

/** Makes a line for work in the background. Its `show` takes what is being done, if anything, and how far that is. */
export function progressLine() {
  const [what, howFar] = [make("span"), make("small")];
  const node = make(".progress", {hidden: true}, make(".spinner"), make("span", {role: "status"}, what), howFar);
  return Object.assign(node, {show(text, step) {
    node.hidden = !text;
    if (text && what.textContent !== text) what.textContent = text;
    howFar.textContent = step ?? "";
  }});
}

/** Makes a mark for the end of a list, which calls `more` once when it comes near the screen. */
export function whenNear(more) {
  const mark = make(".more");
  const observer = new IntersectionObserver(entries => {
    if (!entries.at(-1).isIntersecting) return;
    observer.disconnect();
    more();
  }, {rootMargin: "800px"});
  observer.observe(mark);
  return mark;
}

/** Asks before something that is hard to take back, and resolves to whether the user agrees. */
export function ask(title, text, yes, look = ".danger") {
  const dialog = make("dialog.sheet", {role: "alertdialog", ariaLabel: title}, make("h2", title), make("p", text),
    make("form.row.end", {method: "dialog"},
      make("button", {value: "", autofocus: true}, "Cancel"), make(`button${look}.solid`, {value: "yes"}, yes)));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise(resolve => dialog.addEventListener("close", () => {
    dialog.remove();
    resolve(dialog.returnValue === "yes");
  }));
}
