// Conveniences only: every page works without them.

for (const button of document.querySelectorAll("[data-print]")) {
  button.hidden = false;
  button.addEventListener("click", () => print());
}

// A signed link is a key, so it should not stay in the address bar to be copied.
const thisView = document.querySelector("a[aria-current=page]");
if (thisView && thisView.pathname !== location.pathname) {
  history.replaceState(null, "", thisView.pathname + location.hash);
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
