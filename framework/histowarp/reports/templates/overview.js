// A report's links say which run they come from: go on to its neighbour, or back to its card.
const asked = new URLSearchParams(location.hash.slice(1));
const cards = [...document.querySelectorAll("a.card[href]")];
const at = cards.findIndex((card) => `${card.dataset.run}/report.html` === asked.get("from"));
const next = at >= 0 && +asked.get("step") && cards[at + +asked.get("step")];
if (next) location.replace(next.href);
else if (at >= 0) {
  cards[at].classList.add("last-read");
  cards[at].scrollIntoView({ block: "center" });
  cards[at].focus({ preventScroll: true });
}
