const table = document.getElementById("scans");
const rows = Array.from(table.tBodies[0].rows);
const texts = new Map(rows.map((row) => [row, Array.from(row.cells, (cell) => cell.textContent)]));
const collator = new Intl.Collator(undefined, { numeric: true });

function filter() {
  const words = document.getElementById("filter").value.toLowerCase().split(/\s+/);
  for (const row of rows) {
    const text = texts.get(row).join(" ").toLowerCase();
    row.hidden = !words.every((word) => text.includes(word));
  }
  const shown = rows.filter((row) => !row.hidden).length;
  document.getElementById("shown").textContent = `${shown} of ${rows.length} shown.`;
}

function sort(heading) {
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  rows.sort((first, second) => {
    const [a, b] = [first, second].map((row) => texts.get(row)[heading.cellIndex]);
    // Empty cells go last either way.
    return (a === "") - (b === "") || sign * collator.compare(a, b);
  });
  table.tBodies[0].append(...rows);
}

document.getElementById("filter").addEventListener("input", filter);
for (const heading of table.tHead.rows[0].cells) heading.addEventListener("click", () => sort(heading));
filter();
