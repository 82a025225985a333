// Runs before the page is painted, so that it never flashes in the other theme.
document.documentElement.classList.add("has-script");
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";

addEventListener("click", ({ target }) => {
  if (target.id !== "theme") return;
  const { dataset } = document.documentElement;
  const usual = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const other = (dataset.theme || usual) === "dark" ? "light" : "dark";
  dataset.theme = other === usual ? "" : other;
  localStorage.setItem("theme", dataset.theme);
  dispatchEvent(new Event("themechange"));
});
