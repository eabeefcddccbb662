// A grid of faces, which can be opened and selected. One grid at a time has a selection, and the bar for it.

import {controlsFor} from "./actions.js";
import {overview} from "./api.js";
import {button, byId, fill, make, named, number, whenNear} from "./dom.js";
import {facePicture, photoPicture} from "./pictures.js";
import {openViewer} from "./viewer.js";

const AT_A_TIME = 200;
const AGAIN_MILLISECONDS = 300;
const bar = byId("selection");
let selecting = null;

const keyOf = face => `${face.stamp} ${face.id}`;
export const hasSelection = () => selecting !== null;
export const selectNothing = () => selecting?.select([]);

/** Whether a reload now would move things under the user's hands. */
export function isBusy() {
  const isNaming = [...document.querySelectorAll(".name-box input")].some(input => input.value);
  return isNaming || hasSelection() || document.querySelector("dialog[open]");
}

/** Loads a view again in a moment, or once the user's hands are free, if it is still wanted then. */
export function askAgain(isWanted, load) {
  setTimeout(() => isWanted() && (isBusy() ? askAgain(isWanted, load) : load()), AGAIN_MILLISECONDS);
}

export class Grid {
  #all = [];
  #faces = [];  // With photos, one for each.
  #tiles = new Map();
  #selected = new Set();
  #anchor = 0;
  #drawn = AT_A_TIME;
  #look = "faces";
  #more = null;

  /** `controls` gives a view's own buttons for some faces, and `caption` the words under one. */
  constructor(label, {controls, caption = Grid.remark} = {}) {
    this.controls = controls;
    this.caption = caption;
    this.node = make(".grid", {
      role: "listbox", ariaLabel: label, ariaMultiSelectable: "true",
      onclick: event => this.#onclick(event), onkeydown: event => this.#onkeydown(event),
    });
  }

  static remark = face => face.accepted ? "automatic" : face.refused.length ? `not ${face.refused.join(", ")}` : "";
  static subject = face => face.subject ?? (face.ignored ? "ignored" : "unnamed");

  /** Shows these faces. `more` is called when the user has reached their end, if the server has others. */
  show(faces, more = null) {
    const focused = this.#positionOf(document.activeElement);
    this.#all = faces;
    this.#more = more;
    this.#faces = this.#look === "faces" ? faces : [...Map.groupBy(faces, face => face.photo).values()].map(([first]) => first);
    const remaining = this.#faces.filter(face => this.#selected.has(keyOf(face)));
    this.#draw();
    if (remaining.length < this.#selected.size) this.select(remaining);
    if (focused >= 0 && !this.node.contains(document.activeElement)) this.#focus(focused);
  }

  /** Sets whether tiles show "faces" or whole "photos". */
  lookAt(look) {
    this.#look = look;
    this.#tiles.clear();
    this.node.classList.toggle("photos", look === "photos");
    this.show(this.#all, this.#more);
  }

  select(faces) {
    if (overview.read_only) return;
    if (selecting !== this) selectNothing();
    const wasInBar = bar.contains(document.activeElement);
    this.#selected = new Set(faces.map(keyOf));
    for (const [key, tile] of this.#tiles) tile.ariaSelected = this.#selected.has(key);
    this.node.classList.toggle("selecting", faces.length > 0);
    selecting = faces.length ? this : null;
    bar.hidden = !selecting;
    fill(bar, selecting && [
      make("b", `${number(faces.length)} selected`),
      faces.length < this.#faces.length && button("All", () => this.select(this.#faces), {look: ".quiet"}),
      controlsFor(faces, this.controls),
      make("button.quiet.close", {type: "button", ariaLabel: "Select nothing", onclick: selectNothing}, "×"),
    ]);
    if (wasInBar) this.#focus(this.#anchor);
  }

  #draw() {
    const shown = this.#faces.slice(0, this.#drawn);
    this.#tiles = new Map(shown.map(face => [keyOf(face), this.#tiles.get(keyOf(face)) ?? this.#tile(face)]));
    const tiles = [...this.#tiles.values()];
    const kept = new Set(tiles);
    // Tiles that stay are not touched, so they keep the keyboard and do not flicker.
    for (const child of [...this.node.children]) if (!kept.has(child)) child.remove();
    for (const [position, tile] of tiles.entries()) {
      if (this.node.children[position] !== tile) this.node.insertBefore(tile, this.node.children[position] ?? null);
    }
    if (tiles.length && !tiles.some(tile => tile.tabIndex === 0)) this.#setTabStop(tiles[0]);
    if (shown.length < this.#faces.length) this.node.append(whenNear(() => this.#drawUpTo(this.#drawn)));
    else if (this.#more) this.node.append(whenNear(this.#more));
  }

  #drawUpTo(position) {
    if (position < this.#drawn) return;
    this.#drawn = position + AT_A_TIME;
    this.#draw();
  }

  #tile(face) {
    const caption = this.caption(face);
    const picture = (this.#look === "faces" ? facePicture : photoPicture)(face.id, face.stamp);
    return make(".tile", {role: "option", title: face.id, ariaLabel: face.id, tabIndex: -1, ariaSelected: this.#selected.has(keyOf(face))},
      picture, make("span.check.edits"), caption && make("span.caption", named(caption)));
  }

  #positionOf(element) {
    return [...this.node.children].indexOf(element?.closest(".tile"));
  }

  #setTabStop(tile) {
    for (const other of this.node.querySelectorAll("[data-key]")) {
      other.tabIndex = -1;
      delete other.dataset.key;
    }
    tile.tabIndex = 0;
    tile.dataset.key = "f";
  }

  #focus(position) {
    const within = Math.max(Math.min(position, this.#faces.length - 1), 0);
    this.#drawUpTo(within);
    const tile = this.node.children[within];
    if (!tile) return;
    this.#setTabStop(tile);
    tile.focus();
  }

  #toggle(position, asRange) {
    const [first, last] = [asRange && selecting === this ? this.#anchor : position, position].sort((a, b) => a - b);
    this.select(this.#faces.filter((face, each) => {
      const isSelected = this.#selected.has(keyOf(face));
      return each >= first && each <= last ? asRange || !isSelected : isSelected;
    }));
    this.#anchor = position;
  }

  #open(position) {
    openViewer(this.#faces, position, this.controls, last => this.#focus(last));
  }

  #onclick(event) {
    const position = this.#positionOf(event.target);
    if (position < 0) return;
    this.#focus(position);
    const selects = selecting === this || event.target.matches(".check") || event.shiftKey || event.ctrlKey || event.metaKey;
    if (selects && !overview.read_only) this.#toggle(position, event.shiftKey);
    else this.#open(position);
  }

  #onkeydown(event) {
    const position = this.#positionOf(event.target);
    const columns = getComputedStyle(this.node).gridTemplateColumns.split(" ").length;
    const step = {ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns, Home: -Infinity, End: Infinity}[event.key];
    if (position < 0 || event.altKey) return;
    if (step) {
      this.#focus(position + step);
      if (event.shiftKey) {
        this.#toggle(position, true);
        this.#toggle(this.#positionOf(document.activeElement), true);
      }
    } else if (event.key === " ") this.#toggle(position, event.shiftKey);
    else if (event.key === "Enter") this.#open(position);
    else if (event.key === "a" && (event.ctrlKey || event.metaKey)) this.select(this.#faces);
    else return;
    event.preventDefault();
    event.stopPropagation();
  }
}

/** Counts how much of a long list is wanted. `more(listed)` is for `Grid.show`, and asks for twice as much. */
export function paging(load, count = 1000) {
  const pages = {count, more: (total, shown) => shown < total ? () => {
    pages.count = 2 * shown;
    load();
  } : null};
  return pages;
}
