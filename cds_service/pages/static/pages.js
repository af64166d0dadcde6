// Keeps an open page current and locks it, and adds a few conveniences. The server decides what
// may be seen; every page can be read without this script.

const user = document.body.dataset.user;
const refreshSeconds = Number(document.body.dataset.refresh);
// The clock is read afresh each time, because timers stand still while a computer sleeps.
const endOf = (body) => Date.now() + 1000 * body.dataset.secondsLeft;
let endsAt = endOf(document.body);
let refreshedAt = Date.now();
const isHandedOver = "handedOver" in document.body.dataset;
const showsPatients = Boolean(user && refreshSeconds);
let isLive = showsPatients;

const LOCKED = `<main><section class="panel message"><h1>This page is locked</h1>
  <p>Open icu-risk again from the chart, or <a href="">sign in again</a>.</p></section></main>`;
const parsed = (html) => new DOMParser().parseFromString(html, "text/html");

function lock(page = parsed(LOCKED).body) {
  isLive = false;
  document.body.replaceChildren(...page.children);
}

function update(fresh) {
  endsAt = endOf(fresh.body);
  for (const region of document.querySelectorAll("[data-live]")) {
    const replacement = fresh.getElementById(region.id);
    // A region's value says which numbers may be shown, and that bears on the whole page.
    if (replacement?.dataset.live !== region.dataset.live) return location.reload();
    if (replacement.isEqualNode(region)) continue;
    const focused = region.contains(document.activeElement) && document.activeElement;
    region.replaceWith(replacement);
    const same = (control) => control.textContent === focused.textContent;
    if (focused) [...replacement.querySelectorAll("a, button")].find(same)?.focus({ preventScroll: true });
  }
  search();
}

async function refresh() {
  refreshedAt = Date.now();
  const query = location.search;
  try {
    const asked = { headers: { "Icu-Risk-Refresh": user }, signal: AbortSignal.timeout(20000) };
    const answer = await fetch(location.href, asked);
    const fresh = parsed(await answer.text());
    if (!isLive || query !== location.search) return;
    if (answer.ok) return update(fresh);
    if (answer.status < 500) return lock(fresh.body);
  } catch {
    // The service cannot be reached, which the banner below says.
  }
  if (!isLive) return;
  if (Date.now() >= endsAt) lock();
  else document.querySelector("#offline").hidden = false;
}

function keepCurrent() {
  if (!isLive) return;
  const now = Date.now();
  if (now >= endsAt) lock();
  else if (now - refreshedAt >= 1000 * refreshSeconds) refresh();
}

setInterval(keepCurrent, 1000);
// A tab that was asleep may have missed another tab's message, so it asks as soon as it is shown.
document.addEventListener("visibilitychange", () => {
  if (!document.hidden) refreshedAt = 0;
  keepCurrent();
});
addEventListener("beforeprint", keepCurrent);
addEventListener("pageshow", (event) => {
  if (!event.persisted || !isLive) return;
  lock();
  location.reload();
});

// Each page that opens says whose it is, so that other tabs lock at once for the next user or for
// a family, and open again when their own user is back.
const tabs = new BroadcastChannel("icu-risk");
tabs.onmessage = ({ data: opener }) => {
  const isSameUser = opener.user === user && !opener.isHandedOver && !isHandedOver;
  if (!isLive) {
    if (showsPatients && isSameUser) location.reload();
  } else if (!opener.user) refresh(); // a page with no user may only have lacked the cookie
  else if (!isSameUser) lock();
};
tabs.postMessage({ user, isHandedOver });

// Case, accents and apostrophes do not matter. A phone types a curly apostrophe.
const PLAIN_LETTERS = { ø: "o", ł: "l", đ: "d", ı: "i", æ: "ae", œ: "oe", ß: "ss", ς: "σ" };
const plain = (text) =>
  [...text.toLowerCase().normalize("NFKD").replace(/[\p{Mn}'’]/gu, "")].map((c) => PLAIN_LETTERS[c] ?? c).join("");

// "bed 4", "bed4" and a short number alone each ask for a bed.
const BED = /\bbed(?:\s+|(?=\d))([^\s,]+)|^\s*(\d\d?)\s*$/;
const parts = (text) => ` ${text.match(/\d+|\p{L}+/gu)?.join(" ").replace(/\b0+(?=\d)/g, "")} `;

// Bed 4 may be labelled "Bed 4 (side room)", "ICU2-04" or "4A", but not "ICU4-02".
function isBed(label, asked) {
  const [whole, end] = [parts(label), parts(asked)];
  return whole.includes(` bed${end}`) || [whole, whole.replace(/\D+$/, " ")].some((each) => each.endsWith(end));
}

function isMatch(row, query) {
  const text = plain(row.dataset.search);
  const bed = query.match(BED);
  // A short number must not match a part of every record number.
  const has = (word) => (/^\d\d?$/.test(word) ? parts(text).includes(parts(word)) : text.includes(word));
  if (bed && !isBed(plain(row.dataset.bed), bed[1] ?? bed[2])) return false;
  return query.replace(BED, "").split(/[\s,]+/).every(has);
}

function search() {
  const box = document.querySelector("#search");
  if (!box) return;
  const query = plain(box.value).trim();
  const rows = [...document.querySelectorAll("[data-search]")];
  const matches = rows.filter((row) => !row.classList.toggle("unmatched", !isMatch(row, query)));
  document.querySelector("#matches").textContent = query ? `${matches.length} of ${rows.length}` : "";
}

document.querySelector("#search")?.addEventListener("input", search);

// A unit or an order is chosen in place. That keeps the search, which may be a name and so must not
// go into the address.
document.addEventListener("click", (event) => {
  const link = event.target.closest("#units a, .ward thead a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.pushState(null, "", link.href);
  refresh();
});
addEventListener("popstate", () => document.querySelector("#search") && refresh());
document.addEventListener("click", (event) => event.target.matches("[data-print]") && print());

// A signed link is a key, so it should not stay in the address bar to be copied.
const thisView = document.querySelector("a[aria-current=page]");
if (thisView && thisView.pathname !== location.pathname) {
  history.replaceState(null, "", thisView.pathname + thisView.search + location.hash);
}

async function awaitShading(note) {
  for (let wait = 1000; wait < 30000; wait *= 1.2) {
    await new Promise((resolve) => setTimeout(resolve, wait));
    const answer = await fetch(note.dataset.awaiting);
    if (answer.status === 200) note.outerHTML = await answer.text();
    if (answer.status !== 204) return;
  }
}

document.querySelectorAll("[data-awaiting]").forEach(awaitShading);
