// Only the overview knows the order of its runs, so each link to it says which run it comes from.
for (const link of document.querySelectorAll("[data-step]")) {
  const overview = new URL(".", link.href).pathname;
  const run = new URL(`../${encodeURIComponent(link.parentElement.dataset.row)}/report.html`, location).pathname;
  link.hash = new URLSearchParams({ from: decodeURIComponent(run.slice(overview.length)), step: link.dataset.step });
}
