// The list of people, and one person's page.

import * as actions from "./actions.js";
import {get, getIfThere, latest, overview} from "./api.js";
import {ask, button, counted, empty, fill, linkTo, make, named, toggle, whenNear} from "./dom.js";
import {Grid, paging} from "./grid.js";
import {nameBox, nameOf} from "./naming.js";
import {portrait} from "./pictures.js";

export function people() {
  const list = make(".people", {onkeydown: moveAmongCards});
  const total = make("span.soft");
  const filter = make("input", {
    type: "search", placeholder: "Find a person", ariaLabel: "Find a person", "data-key": "n", autocomplete: "off",
    oninput: () => load(), onkeydown: event => event.key === "Enter" && list.querySelector("a")?.click(),
  });
  const pages = paging(() => load(), 100);

  const load = latest(async current => {
    const found = await get("people", {matching: filter.value, count: pages.count});
    if (!current()) return;
    const more = pages.more(found.total, found.people.length);
    total.textContent = counted(found.total, "person", "people");
    fill(list, found.people.map(card), more && whenNear(more), !found.total && (overview.people
      ? empty("Nobody has that name")
      : empty("Nobody has a name yet", make("a", {href: "#groups"}, "Name the largest groups first."))));
  });
  return {title: "People", node: [make(".heading", make("h1", "People"), total, make(".push", filter)), list], load};
}

function card(person, position) {
  return make("a.person", {href: linkTo(person), "data-key": position ? undefined : "f"},
    portrait(person), make("b", named(person.name)), make("small", counted(person.faces, "face")));
}

function moveAmongCards(event) {
  const cards = [...event.currentTarget.children];
  const columns = getComputedStyle(event.currentTarget).gridTemplateColumns.split(" ").length;
  const step = {ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns}[event.key];
  if (!step) return;
  event.preventDefault();
  cards[cards.indexOf(event.target) + step]?.focus();
}

export function person(parameters) {
  let shown;
  const heading = make(".who");
  const renaming = nameBox({label: "Rename, or merge into…", keepsCase: true, onpick: rename});
  const own = new Grid("Faces");
  const offered = new Grid("Possible faces", {controls: faces => yesOrNo(faces, "")});
  const offer = make(".heading");
  const offers = make("section.card.offers", {hidden: true}, offer, offered.node);
  const page = make("div",
    make(".heading.top", heading, make(".row.push.edits", renaming, button("Erase", erase, {look: ".danger"}))),
    offers,
    make(".heading", make("h2", "Least typical first"), make("span.soft.roomy", "Anyone who does not belong is near the top."),
      overview.has_pictures && make(".push", toggle("Show", {faces: "Faces", photos: "Photos"}, look => own.lookAt(look)))),
    own.node);
  const pages = paging(() => load());

  const yesOrNo = (faces, all, keys = ["y", "x"]) => [
    button([`Yes${all}`], () => actions.name(faces, shown), {key: keys[0], look: ".solid"}),
    button(all ? "No to all" : ["Not ", named(shown.name)], () => actions.refuse(faces, shown), {key: keys[1]}),
  ];

  /** The page stays with its person's name, and follows their cover once nobody has that. */
  async function fetchPerson() {
    const facesOf = someone => someone && getIfThere("person", {name: someone.name, count: pages.count});
    return await facesOf(shown) ?? facesOf(await getIfThere("whose", {key: shown?.key ?? parameters.get("key") ?? "0"}));
  }

  const load = latest(async current => {
    const found = await fetchPerson();
    if (!current()) return;
    page.hidden = !found;
    gone.hidden = Boolean(found);
    if (!found) {
      fill(heading);
      for (const grid of [own, offered]) grid.show([]);
      return;
    }
    shown = found.person;
    // The face by which the page was opened may be given to someone else.
    if (page.isConnected) history.replaceState(null, "", linkTo(shown));
    fill(heading, portrait(shown), make("div", make("h1", named(shown.name)),
      make("span.soft", `${counted(found.total, "face")} in ${counted(found.photos, "photo")}`)));
    own.show(found.faces, pages.more(found.total, found.faces.length));

    const {faces, total} = await get("candidates", {name: shown.name, count: 200}).catch(() => ({total: 0, faces: []}));
    if (!current()) return;
    offers.hidden = !total;
    fill(offer, make("h2", "Also ", named(shown.name), "?"),
      make("span.soft", faces.length < total ? `The likeliest ${faces.length} of ${counted(total, "face")}` : counted(total, "face")),
      make(".row.push.edits", yesOrNo(faces, " to all", [])));
    offered.show(faces);
  });

  async function rename(choice) {
    const person = shown;
    renaming.input.blur();  // So that Z undoes it.
    const other = await choice;
    if (nameOf(other) === person.name) return;
    const question = `The ${counted(person.faces, "face")} of ${person.name} will go to ${other.name}. You can undo this.`;
    if (!other.name) await actions.rename(person, other);
    else if (await ask(`Merge into ${other.name}?`, question, "Merge", "")) await actions.merge(person, other);
  }

  async function erase() {
    if (await actions.erase(shown) && page.isConnected) location.replace("#people");
  }

  const gone = empty("This person is no longer in the index, or has no name now", make("a", {href: "#people"}, "See all the people."));
  page.hidden = gone.hidden = true;
  return {title: "People", node: [page, gone], load};
}
