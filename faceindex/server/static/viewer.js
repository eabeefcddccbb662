// A face's whole photo, with a box round each of its faces.

import {controlsFor} from "./actions.js";
import {get, latest, request} from "./api.js";
import {empty, fill, linkTo, make, named, number} from "./dom.js";
import {facePicture} from "./pictures.js";

/** Lays buttons over a picture. Each box is x, y, width and height, in the picture's full size. */
export function boxed(address, [width, height], boxes) {
  const frame = make(".frame", make("img", {src: address, alt: "The whole photo"}), boxes.map(({box, label, isChosen, onclick}) => {
    const node = make("button.box", {type: "button", ariaLabel: label || "A face", ariaPressed: isChosen, onclick},
      label && make("span", named(label)));
    for (const [position, side] of ["left", "top", "width", "height"].entries()) {
      node.style[side] = `${100 * box[position] / (position % 2 ? height : width)}%`;
    }
    return node;
  }));
  frame.style.setProperty("--shape", width / height);
  return frame;
}

async function fetchPhoto(id) {
  try {
    const response = await request("photo.jpg", {id});
    const size = response.headers.get("Photo-Size").split("x").map(Number);
    return {size, address: URL.createObjectURL(await response.blob())};
  } catch (failure) {
    return {failure};
  }
}

/** Opens the photo of one of a grid's faces. `onclose` is given the position that was shown last. */
export function openViewer(faces, position, controls, onclose) {
  const stage = make(".stage");
  const panel = make("aside");
  const place = make("span.soft");
  const step = (label, by, sign) => make("button.quiet.close", {type: "button", ariaLabel: label, onclick: () => move(by)}, sign);
  const steps = [step("Previous", -1, "‹"), step("Next", 1, "›")];
  const close = make("button.quiet.close", {type: "button", ariaLabel: "Close", onclick: () => dialog.close()}, "×");
  const dialog = make("dialog.viewer", {ariaLabel: "Photo", tabIndex: -1, onkeydown},
    make("header.row", steps[0], place, steps[1], close), stage, panel);
  let photo = {};
  let chosenId;

  const draw = latest(async (current, isNewPhoto = false) => {
    const fetching = isNewPhoto ? fetchPhoto(chosenId) : photo;
    const [facts, fetched] = await Promise.all([get("photo", {id: chosenId}).catch(failure => ({failure})), fetching]);
    if (!current()) return;
    if (fetched !== photo) URL.revokeObjectURL(photo.address);
    photo = fetched;
    const hadKeyboard = panel.contains(document.activeElement) || stage.contains(document.activeElement);
    if (facts.failure) {
      URL.revokeObjectURL(photo.address);
      fill(stage, empty(facts.failure.status === 404 ? "This face is no longer in the index" : facts.failure.message));
      fill(panel);
    } else {
      drawFace(facts, facts.faces.find(face => face.id === chosenId));
    }
    if (hadKeyboard) dialog.focus();
  });

  function drawFace(facts, face) {
    const boxes = facts.faces.filter(each => each.box).map(each => ({
      box: each.box, label: each.subject, isChosen: each === face, onclick: () => {
        chosenId = each.id;
        draw();
      },
    }));
    fill(stage, photo.failure
      ? make(".empty", make(".alone", facePicture(face.id, face.stamp)), make("p.soft", photo.failure.message))
      : boxed(photo.address, photo.size, boxes));
    const title = face.subject
      ? make("a", {href: linkTo(face)}, named(face.subject))
      : face.ignored ? "Ignored" : "Unnamed";
    const details = {
      "Is not": face.refused.join(", "),
      Taken: facts.taken?.replace("T", " "),
      Id: face.id,
      File: facts.location,
    };
    // A view's own buttons are for the face as the view has it, and for no other.
    const isAsListed = face.id === faces[position].id && face.stamp === faces[position].stamp;
    fill(panel,
      make(".row", make("span.portrait", facePicture(face.id, face.stamp)), make("h2", title)),
      make(".controls.edits", controlsFor([face], isAsListed ? controls : undefined)),
      make("dl", Object.entries(details).map(([term, value]) => value && [make("dt", term), make("dd", named(value))])));
  }

  function move(by) {
    if (!faces[position + by]) return;
    position += by;
    chosenId = faces[position].id;
    place.textContent = `${number(position + 1)} of ${number(faces.length)}`;
    dialog.focus();
    steps[0].disabled = position === 0;
    steps[1].disabled = position === faces.length - 1;
    fill(panel);  // No key may act on the face that is leaving.
    draw(true);
  }

  function onkeydown(event) {
    const by = {ArrowLeft: -1, ArrowRight: 1}[event.key];
    if (by && !event.target.value) move(by);
  }

  const listening = new AbortController();
  for (const change of ["decided", "faceslost"]) {
    addEventListener(change, () => draw(!panel.hasChildNodes()), {signal: listening.signal});
  }
  addEventListener("hashchange", () => dialog.close(), {signal: listening.signal});
  dialog.addEventListener("close", () => {
    listening.abort();
    URL.revokeObjectURL(photo.address);
    document.body.append(...dialog.querySelectorAll("#toast"));
    dialog.remove();
    onclose(position);
  });
  document.body.append(dialog);
  dialog.showModal();
  move(0);
}
