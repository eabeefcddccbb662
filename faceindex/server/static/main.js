// The frame: which view is shown, the keyboard, and following the index as it changes.
// A view gives its `title`, its `node`, and `load`, which fetches and draws what it shows.

import {saving, say, undo} from "./actions.js";
import {get, overview} from "./api.js";
import {audit} from "./audit.js";
import {byId, fill, number} from "./dom.js";
import {hasSelection, isBusy, selectNothing} from "./grid.js";
import {people, person} from "./people.js";
import {forgetPictures} from "./pictures.js";
import {search, searchWith} from "./search.js";
import {groups, ignored, singles} from "./unnamed.js";

const VIEWS = new Map(Object.entries({people, person, groups, singles, ignored, audit, search}));
const POLL_MILLISECONDS = 1000;  // The server takes half a second more, and an erasure must show within two.
const main = document.querySelector("main");
let view;
let shownGeneration;
let showsLostFaces = false;  // Whether faces may have left the index since the view was drawn.

/** Shows why the index cannot be followed. If the server cannot read it, someone may have been erased. */
function showFailure(failure) {
  shownGeneration = undefined;
  fill(byId("banner"), failure.message).hidden = false;
  if (!failure.status || failure.status === 401) return;
  showsLostFaces = main.hidden = true;
  selectNothing();
  document.querySelector("dialog.viewer")?.close();
  forgetPictures();
}

async function fetchOverview() {
  const latest = await get("overview");
  if (latest.faces < overview.faces || latest.erasures > overview.erasures) {
    showsLostFaces = true;
    forgetPictures();
  }
  Object.assign(overview, latest);
  Object.assign(byId("index"), {textContent: overview.index.split(/[/\\]/).at(-1), title: overview.index});
  byId("people-count").textContent = number(overview.people);
  byId("unnamed-count").textContent = number(overview.unnamed);
  byId("read-only").hidden = !overview.read_only;
  document.body.classList.toggle("read-only", overview.read_only);
}

async function reload() {
  try {
    await fetchOverview();
    shownGeneration = overview.generation;
    if (showsLostFaces) dispatchEvent(new Event("faceslost"));
    showsLostFaces = false;
    await view.load();
    byId("banner").hidden = true;
    main.hidden = false;
  } catch (failure) {
    showFailure(failure);
  }
}

function route() {
  const [wanted, query] = location.hash.slice(1).split("?");
  const name = VIEWS.has(wanted) ? wanted : overview.people ? "people" : "groups";
  selectNothing();
  view = VIEWS.get(name)(new URLSearchParams(query));
  fill(main, view.node);
  scrollTo(0, 0);
  document.title = `${view.title} · faceindex`;  // No name, since the browser's history keeps titles.
  for (const tab of document.querySelectorAll("[data-views]")) {
    tab.ariaCurrent = tab.dataset.views.split(" ").includes(name) ? "page" : null;
  }
  return reload();
}

async function follow() {
  try {
    if (!document.hidden && !saving) {
      await fetchOverview();
      const isBehind = overview.generation !== shownGeneration && !saving;
      const cannotWait = showsLostFaces || !byId("banner").hidden;
      if (!view) await start();
      else if (isBehind && (cannotWait || !isBusy())) await reload();
    }
  } catch (failure) {
    showFailure(failure);
  }
  setTimeout(follow, POLL_MILLISECONDS);
}

async function start() {
  addEventListener("hashchange", route);
  addEventListener("decided", () => saving || reload());
  await route();
}

/** Presses or goes to whatever has this key, in the part of the page that has the keyboard. */
function pressKey(key) {
  const dialog = [...document.querySelectorAll("dialog[open]")].at(-1);
  const finding = document.activeElement.closest(".finding");
  const movesOnly = "fjk".includes(key);
  let scopes = [finding, byId("top"), (movesOnly || !main.querySelector(".finding")) && main];
  if (hasSelection() && !movesOnly) scopes = [byId("selection"), byId("top")];
  if (dialog) scopes = [dialog];
  const target = scopes.filter(Boolean).flatMap(scope => [...scope.querySelectorAll("[data-key]")])
    .find(each => each.dataset.key === key && each.checkVisibility());
  if (target?.matches("button, nav a")) target.click();
  else if (target) target.focus();
  else if (key === "z" && dialog?.matches(".viewer")) undo();
  else return false;
  return true;
}

addEventListener("keydown", event => {
  const typed = event.target.matches("input") ? event.target.value : null;
  const isCommand = event.ctrlKey || event.metaKey;
  // With Alt, a Mac types another character.
  const key = event.altKey ? event.code.replace(/^(Key|Digit)/, "").toLowerCase() : event.key.toLowerCase();
  if (key === "escape") {
    if (!document.querySelector("dialog[open]")) selectNothing();
    if (typed !== null) event.target.blur();
    return;
  }
  const isOurs = isCommand ? key === "z" && !typed && !event.shiftKey : typed === null || event.altKey;
  // A held key would decide on faces that nobody has seen.
  if (isOurs && (!event.repeat || "jk".includes(key)) && pressKey(key)) event.preventDefault();
});

addEventListener("dragover", event => event.preventDefault());
for (const [name, field] of [["drop", "dataTransfer"], ["paste", "clipboardData"]]) {
  addEventListener(name, event => {
    const [file] = event[field].files;
    if (!file) return;
    event.preventDefault();
    searchWith(file);
  });
}
addEventListener("beforeunload", event => saving && event.preventDefault());
addEventListener("unhandledrejection", event => say(event.reason.message, {isError: true}));
byId("undo").onclick = undo;
byId("help").onclick = () => byId("keys").showModal();
follow();
