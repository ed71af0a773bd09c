// Whatever has a scroll bar is a stop for the Tab key, so that the arrow keys can scroll it.

const SCROLLERS = ".se-scroll, .se-diff, .box, .document, .pages, .prompt, .prose table, .timeline pre";

const scrollsSideways = (element) => element.scrollWidth > element.clientWidth + 1;

const scrollerSizes = new ResizeObserver((changes) => {
  for (const { target } of changes) {
    if (scrollsSideways(target) || target.scrollHeight > target.clientHeight + 1) target.tabIndex = 0;
    else target.removeAttribute("tabindex");
  }
});

function watchScrollers(within) {
  for (const element of all(SCROLLERS, within)) scrollerSizes.observe(element);
}

watchScrollers(document);
