// Starts the page.

history.scrollRestoration = "manual"; // A restored offset would land amid some other list.

// In one column the summary comes before the list, and would push it screens down.
if (matchMedia("(max-width: 62rem)").matches) {
  byId("performance").open = false;
  byId("learned").open = false;
}

loadCorrections();
drawPerformance();
drawPhrases();
setUpControls();
setUpKeyboard();
showView(viewInAddress());
showDownload();

byId("download").addEventListener("click", downloadCorrections);

// The same page is open in another tab, and was corrected there.
addEventListener("storage", () => {
  loadCorrections();
  drawnRows.forEach(showCorrection);
  showDownload();
});

addEventListener("beforeunload", (event) => {
  if (!byId("unsaved").hidden) event.preventDefault();
});
