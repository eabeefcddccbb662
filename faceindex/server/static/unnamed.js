// The unnamed faces: their groups, the faces that are in none, and the ignored ones.

import * as actions from "./actions.js";
import {get, getIfThere, latest, overview} from "./api.js";
import {button, counted, empty, fill, make, named, number, progressLine, refill, whenNear} from "./dom.js";
import {askAgain, Grid, hasSelection, paging, selectNothing} from "./grid.js";
import {nameBox} from "./naming.js";
import {facePicture, portrait} from "./pictures.js";

const UNSORTED = 200;

function drawHeading(node, view, groups, again) {
  const tab = (name, label, count) => make("a", {href: `#${name}`, ariaCurrent: name === view ? "page" : undefined},
    label, " ", count !== undefined && make("small", number(count)));
  const isKnown = groups.total > 0 || !groups.working;
  refill(node,
    make("h1", "Unnamed"),
    make("nav.toggle", {ariaLabel: "Unnamed faces"},
      tab("groups", "Groups", isKnown ? groups.total : undefined),
      tab("singles", "Single", isKnown ? groups.singles : undefined),
      tab("ignored", "Ignored", overview.ignored)),
    groups.outdated && !groups.working && make(".push", button("Group again", again)));
}

function showProgress(line, groups) {
  const text = groups.total ? "Grouping again. These are the last groups."
    : `Sorting ${counted(overview.unnamed, "face")} into groups.${overview.read_only ? "" : " Meanwhile you can name them one by one."}`;
  line.show(groups.working && text, groups.step);
}

export function groups() {
  let listed = [];
  let group = null;  // The one that is shown, with all its faces. It is null while the next is on its way.
  let anchor = null;  // The id of a face of that one.
  const leaving = new Set();  // The covers of the groups whose decisions are being saved.
  const pages = paging(() => load(), 40);

  // Nobody could tell whether a name is meant for the ticked faces, or for the others.
  const isReady = () => group !== null && !hasSelection();

  const top = make(".heading");
  const rail = make(".rail", {role: "listbox", ariaLabel: "Groups"});
  const progress = progressLine();
  const notice = make("div");
  const unsorted = new Grid("Faces");  // Until there are groups.
  const size = make("h2");
  const suggestion = make(".suggestion");
  const naming = nameBox({
    label: "Who is this?", isReady,
    onpick: choice => settle(faces => actions.nameGroup(faces, choice)),
  });
  naming.input.addEventListener("keydown", event => {
    const by = {ArrowDown: 1, ArrowUp: -1}[event.key];
    if (by && !naming.input.value) step(by);
  });
  const grid = new Grid("Faces of the group", {
    controls: faces => button("Take out", () => actions.takeOut(faces), {key: "x"}),
  });
  const page = make(".groups", {hidden: true}, rail, make("section.card",
    make(".asking",
      make(".row", make(".row.grow.edits", naming, button("Ignore", () => settle(actions.ignore), {key: "i"})),
        button("Back", () => step(-1), {key: "k", look: ".quiet.roomy"}), button("Skip", () => step(1), {key: "j", look: ".quiet.roomy"})),
      suggestion),
    make(".heading", size, make("span.soft", "Least typical first", make("span.roomy", ". Click one for its photo. Tick any to take them out, or to name them apart."))),
    grid.node));

  const waiting = () => listed.filter(each => !leaving.has(each.cover));
  const isShown = each => group ? group.ids.has(each.cover) : each.cover === anchor;

  const load = latest(async (current, again = false) => {
    const found = await get("groups", {count: pages.count, again});
    const {faces} = found.working && !found.total ? await get("singles", {count: UNSORTED}) : {faces: []};
    if (!current()) return;
    unsorted.show(faces);
    showProgress(progress, found);
    listed = found.groups;
    pages.total = found.total;
    drawHeading(top, "groups", found, () => load(true));
    page.hidden = !listed.length;
    fill(notice, !listed.length && !found.working && empty("No group is left to name",
      found.singles > 0 && make("a", {href: "#singles"}, `See the ${counted(found.singles, "single face")}.`)));
    if (found.working) askAgain(() => current() && page.isConnected, load);
    await show(anchor);
  });

  const show = latest(async (current, wanted) => {
    const fetchGroup = id => id && getIfThere("group", {id});
    let found = await fetchGroup(wanted);
    const isOpen = found && waiting().some(each => found.faces.some(face => face.id === each.cover));
    if (!isOpen) {
      wanted = waiting()[0]?.cover ?? null;
      found = await fetchGroup(wanted);
    }
    if (!current()) return;
    if (!isOpen && group) naming.clear();  // What was typed was for another group.
    const isFirst = anchor === null;
    anchor = wanted;
    group = found ? {...found, ids: new Set(found.faces.map(face => face.id))} : null;
    if (!group) grid.show([]);
    draw();
    if (isFirst && matchMedia("(pointer: fine)").matches) naming.input.focus();
  });

  function draw() {
    const more = pages.more(pages.total, listed.length);
    fill(rail, waiting().map(each => make("button.entry", {
      type: "button", role: "option", tabIndex: -1, ariaSelected: isShown(each), onclick: () => open(each.cover),
      onmousedown: event => event.preventDefault(),  // The name box keeps the keyboard.
    }, make("span.portrait", facePicture(each.cover, each.stamp)),
      make("span", make("b", counted(each.faces, "face")), each.suggestion && make("small", named(each.suggestion.name), "?")))),
    more && whenNear(more));
    page.ariaBusy = !group;
    if (!group) return;
    const person = group.suggestion;
    size.textContent = counted(group.total, "face");
    suggestion.hidden = !person;
    fill(suggestion, person && [portrait(person), make("span.grow", "Is this ", make("b", named(person.name)), "?"),
      make(".row.edits",
        button("Yes", () => settle(faces => actions.nameGroup(faces, person)), {key: "y", look: ".solid"}),
        button("No", () => isReady() && actions.refuse(group.faces, person), {key: "x"}))]);
    grid.show(group.faces);
  }

  async function open(cover) {
    selectNothing();
    naming.clear();
    anchor = cover;
    group = null;
    draw();
    await show(cover);
    scrollTo(0, 0);
    rail.querySelector("[aria-selected=true]")?.scrollIntoView({block: "nearest", inline: "nearest"});
  }

  function step(by) {
    const next = waiting()[waiting().findIndex(isShown) + by];
    if (next) open(next.cover);
  }

  /** Decides on the whole group, and goes on to the next while that is saved. */
  async function settle(decide) {
    const position = waiting().findIndex(isShown);
    if (!isReady() || position < 0) return;
    const {cover} = waiting()[position];
    const saved = decide(group.faces);
    leaving.add(cover);
    open((waiting()[position] ?? waiting()[0])?.cover ?? null);
    if (await saved) listed = listed.filter(each => each.cover !== cover);
    leaving.delete(cover);
  }

  return {title: "Unnamed", node: [top, progress, notice, unsorted.node, page], load};
}

function looseFaces(view, advice, nothing) {
  const top = make(".heading");
  const progress = progressLine();
  const notice = make("div");
  const grid = new Grid("Faces");
  const pages = paging(() => load());

  const load = latest(async (current, again = false) => {
    const found = await get("groups", {count: 0, again});
    const {total, faces} = await get(view, {count: pages.count});
    if (!current()) return;
    if (view === "singles") showProgress(progress, found);
    drawHeading(top, view, found, () => load(true));
    fill(notice, total ? progress.hidden && make("p.soft", advice) : empty(nothing));
    grid.show(faces, pages.more(total, faces.length));
    if (found.working) askAgain(() => current() && top.isConnected, load);
  });
  return {title: "Unnamed", node: [top, progress, notice, grid.node], load};
}

export const singles = () => looseFaces("singles",
  ["These are in no group.", make("span.edits", " Open one, or tick several, to name or ignore them.")],
  "Every unnamed face is in a group");
export const ignored = () => looseFaces("ignored",
  ["These are never grouped, suggested or found.", make("span.edits", " Tick any to bring them back.")],
  "No face is ignored");
