// Starts the page.

history.scrollRestoration = "manual"; // The list is drawn again before its place is restored.

setUpControls();
setUpKeyboard();
view = viewInAddress();
Promise.resolve(source.start()).then(() => {
  showView(view);
  source.afterStart?.();
});

addEventListener("beforeunload", (event) => {
  if (!byId("unsaved").hidden || source.isSaving?.()) event.preventDefault();
});
