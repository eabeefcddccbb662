// The audit's findings, each with its cure.

import * as actions from "./actions.js";
import {get, latest, overview} from "./api.js";
import {button, counted, empty, fill, linkTo, make, named, number, progressLine, refill, whenNear} from "./dom.js";
import {askAgain, Grid, paging} from "./grid.js";
import {nameBox} from "./naming.js";

const KINDS = {misfiled: "Misfiled", alias: "Two names", mixed: "Mixed", duplicate: "Duplicate"};
const CURE = {key: "y", look: ".solid"};

const who = person => make("a", {href: linkTo(person)}, named(person.name));

/** Returns a finding's title, its cures, and the label of the button that says it is wrong. */
function describe({kind, filed, likely, parts}, faces) {
  const unname = look => button(["Not ", named(filed.name)], () => actions.refuse(faces, filed), look);
  if (kind === "duplicate") {
    const names = new Set(faces.map(face => face.subject).filter(Boolean));
    return [`${faces.length} copies of one photo${names.size > 1 ? ", under different names" : ""}`, [], "Keep all"];
  }
  if (kind === "alias") {
    return [[who(filed), " and ", who(likely), " may be one person"], [
      button(["Merge into ", named(likely.name)], () => actions.merge(filed, likely), CURE),
      button(["Merge into ", named(filed.name)], () => actions.merge(likely, filed)),
    ], "No, two people"];
  }
  if (kind === "mixed" && parts.length > 1) return [[who(filed), ` holds ${parts.length} people`], [], "No, one person"];
  if (kind === "mixed") {
    const cure = button(`Take the name off ${counted(faces.length, "face")}`, () => actions.refuse(faces, filed), CURE);
    return [[who(filed), " holds many people"], cure, "No, one person"];
  }
  if (!likely) return [["Filed under ", who(filed), ", but unlike the rest"], unname(CURE), "Keep as filed"];
  return [["Filed under ", who(filed), ", but like ", who(likely)], [
    button(["Move to ", named(likely.name)], () => actions.name(faces, likely), CURE), unname(),
  ], "Keep as filed"];
}

function strip(label, faces, {controls, look = ""} = {}) {
  const grid = new Grid("Faces");
  grid.show(faces);
  return make(`.strip${look}`, make("small", label), grid.node, controls && make(".row.edits", controls));
}

function strips({kind, filed, parts, examples}) {
  if (kind === "duplicate") {
    const [copies] = parts;
    return copies.map(copy => strip([make("b", named(Grid.subject(copy))), named(copy.id)], [copy], {
      look: ".copy", controls: button("Keep only this", () => actions.remove(copies.filter(other => other !== copy))),
    }));
  }
  if (parts.length > 1) {
    return parts.map((faces, position) => strip(`Person ${position + 1}: ${counted(faces.length, "face")}`, faces, {controls: [
      nameBox({label: "Another name…", onpick: choice => actions.name(faces, choice)}),
      button(["Not ", named(filed.name)], () => actions.refuse(faces, filed)),
    ]}));
  }
  const [own] = parts;
  const first = kind === "alias" ? strip(named(filed.name), own) : strip("In question", own, {look: ".doubted"});
  return [first, Object.entries(examples).map(([name, faces]) => strip(named(name), faces))];
}

function card(finding) {
  const faces = finding.parts.flat();
  const [title, cures, denial] = describe(finding, faces);
  return make("section.card.finding", {tabIndex: 0},
    make(".heading", make(`span.badge.${finding.kind}`, KINDS[finding.kind]), make("h2", title),
      make(".row.push.edits", cures, button(denial, () => actions.dismiss(faces, finding.kind), {key: "x"}))),
    make(".strips", strips(finding)));
}

export function audit() {
  const top = make(".heading");
  const progress = progressLine();
  const list = make(".findings");
  const pages = paging(() => load(), 30);
  let cards = new Map();  // By all that each shows, so that one which has not changed stays as it is.
  let kind = "";  // The one that is shown, or all.

  /** A library may have thousands of duplicates, and they are the surest, so each kind can be seen alone. */
  function kindButtons({kinds}) {
    const choose = (wanted, label) => Object.assign(button(label, () => {
      kind = wanted;
      load();
    }), {ariaPressed: kind === wanted});
    const present = Object.keys(KINDS).filter(each => kinds[each]);
    return present.length > 0 && make(".toggle.wraps", {role: "group", ariaLabel: "Kinds"}, choose("", "All"),
      present.map(each => choose(each, [KINDS[each], " ", make("small", number(kinds[each]))])));
  }

  const position = () => [...list.children].findIndex(each => each.contains(document.activeElement));
  const step = (key, by) => make("button.unseen", {"data-key": key, tabIndex: -1, onclick: () => list.children[position() + by]?.focus()});

  const load = latest(async (current, again = false) => {
    const found = await get("findings", {count: pages.count, kind, again});
    if (!current()) return;
    if (kind && !found.total) {
      kind = "";
      return load();
    }
    refill(top, make("h1", "Audit"), kindButtons(found), found.total > 1 && make("span.soft.roomy", "The surest first"),
      found.outdated && !found.working && make(".push", button("Check again", () => load(true))));
    progress.show(found.working && `Checking ${counted(overview.faces, "face")}. ${found.total ? "More may be found." : "Findings come as they are made."}`, found.step);

    const focused = position();
    const before = [...cards.keys()].join();
    cards = new Map(found.findings.map(finding => [JSON.stringify(finding), finding])
      .map(([key, finding]) => [key, cards.get(key) ?? card(finding)]));
    const more = pages.more(found.total, found.findings.length);
    if (!found.total || before !== [...cards.keys()].join()) {
      fill(list, [...cards.values()], more && whenNear(more), !found.total && !found.working && (found.outdated
        ? empty("No finding is left", "The index has changed since it was checked.")
        : empty("Nothing looks wrong", "No misfiled face, second name, mixed folder or duplicate is left.")));
      if (focused >= 0) list.children[Math.min(focused, cards.size - 1)]?.focus({preventScroll: true});
    }
    if (found.working) askAgain(() => current() && top.isConnected, load);
  });
  return {title: "Audit", node: [top, progress, step("j", 1), step("k", -1), list], load};
}
