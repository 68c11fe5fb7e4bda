// Starts the page.

history.scrollRestoration = "manual"; // A restored offset could point into a different list.

// In one column the summary comes before the list, and would push it far down.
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
