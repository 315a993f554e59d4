// Shows only the items that contain the search text, and expands their ancestors.
const search = document.getElementById("search");
const maxExpandedItemCount = 100;
const maxHighlightCount = 2000;
let items, containers, timer;

function highlightMatches(matchedItems, query) {
  const ranges = [];
  for (const item of matchedItems) {
    const texts = document.createTreeWalker(item, NodeFilter.SHOW_TEXT);
    while (ranges.length < maxHighlightCount && texts.nextNode()) {
      const text = texts.currentNode;
      const start = text.data.toLowerCase().indexOf(query);
      if (start < 0) continue;
      const end = Math.min(text.length, start + query.length);
      ranges.push(new StaticRange({startContainer: text, startOffset: Math.min(start, end), endContainer: text, endOffset: end}));
      for (let container = text.parentElement.closest("details"); container; container = container.parentElement.closest("details")) container.open = true;
    }
  }
  CSS.highlights?.set("found", new Highlight(...ranges));
}

function applySearch() {
  items ??= [...document.querySelectorAll("main .item")].map(element => ({element, text: element.textContent.toLowerCase()}));
  containers ??= [...document.querySelectorAll("main section, main details")].map(element => ({element, open: element.open}));
  const query = search.value.trim().toLowerCase();
  const found = items.filter(item => query && item.text.includes(query)).map(item => item.element);
  const visibleElements = new Set();
  for (let element of found) {
    for (; element && !visibleElements.has(element); element = element.parentElement) visibleElements.add(element);
  }
  for (const {element} of items) element.hidden = query !== "" && !visibleElements.has(element) && element.tagName !== "H3";
  for (const {element, open} of containers) {
    element.hidden = query !== "" && !visibleElements.has(element) && !element.closest(".tree");
    element.open = open;
  }
  document.querySelector("header").hidden = query !== "";
  document.getElementById("count").value = query ? `${found.length} found` : "";
  highlightMatches(found.slice(0, maxExpandedItemCount), query);
}

search.hidden = false;
search.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(applySearch, 120);
});
document.addEventListener("keydown", event => {
  if (event.key !== "/" || event.target === search) return;
  event.preventDefault();
  search.focus();
});
// report.html?q=TEXT links to a search.
search.value = new URLSearchParams(location.search).get("q") ?? "";
if (search.value) applySearch();
