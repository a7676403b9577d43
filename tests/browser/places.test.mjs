// What the page keeps through Back, a reload and a copied link, and how the keys reach it.

import assert from "node:assert/strict";
import { HELLO, NEST, assertInSight, count, follow, leadsOn, listed, onPage, open, press, text } from "./support.mjs";

const scrolled = (page, selector) => page.$eval(selector, (element) => Math.round(element.scrollTop));

async function scroll(page, selector, top) {
  await page.$eval(selector, (element, to) => (element.scrollTop = to), top);
  await page.waitForFunction((to) => location.hash.includes(`top=${to}`), top);
}

async function reload(page, selector) {
  await page.reload();
  await page.locator(selector).first().waitFor();
}

/** The text of the first line of IR in sight. */
const firstLine = (page) =>
  page.$eval(".ir .rows", (rows) => {
    const { top } = rows.getBoundingClientRect();
    return [...rows.querySelectorAll(".line")].find((line) => line.getBoundingClientRect().top >= top - 1).querySelector(".code").textContent;
  });

onPage("Back, a reload and a copied link keep the position", [NEST], async (page) => {
  await open(page, "f=0.0&view=ir");
  await scroll(page, ".ir .rows", 950);
  await press(page, "1");
  await leadsOn(page, () => page.goBack());
  assert.equal(await scrolled(page, ".ir .rows"), 950);
  await reload(page, ".ir");
  assert.equal(await scrolled(page, ".ir .rows"), 950);

  const other = await page.context().newPage();
  await other.goto(await page.evaluate(() => location.href));
  await other.locator(".ir").waitFor();
  assert.equal(await scrolled(other, ".ir .rows"), 950);
  await other.close();
});

onPage("Back and a reload keep the zoom", [NEST], async (page) => {
  const width = () => page.$eval(".canvas svg", (picture) => Math.round(picture.getBoundingClientRect().width));
  await open(page, "f=0.0&view=graph");
  const plain = await width();
  await page.keyboard.press("-");
  const smaller = await width();
  assert.ok(smaller < plain);
  await press(page, "1");
  await leadsOn(page, () => page.goBack());
  assert.equal(await width(), smaller);
  await reload(page, ".canvas");
  assert.equal(await width(), smaller);
});

onPage("Back and a reload keep the filter", [HELLO], async (page) => {
  await page.selectOption("#show", "declined");
  await follow(page, ".item");
  await reload(page, ".tabs");
  assert.deepEqual(await listed(page), ["_start"]);
  await page.selectOption("#show", "all");
  await page.fill("#search", "upper");
  await leadsOn(page, () => page.goBack());
  assert.deepEqual(await listed(page), ["_start"]);
  await leadsOn(page, () => page.goForward());
  assert.deepEqual(await listed(page), ["to_upper"]);
});

onPage("a remark has a link of its own", [HELLO], async (page) => {
  await press(page, "j");
  await follow(page, "#loops a.verdict");
  await reload(page, ".remark.target");
  assert.match(await text(page, ".remark.target"), /vectorized with 16 lanes/);
  await open(page, "f=0.1&remark=99");
  assert.match(await text(page, ".notice"), /no remark 99/);
});

onPage("an unknown stage is named", [NEST], async (page) => {
  for (const view of ["ir", "graph"]) {
    await open(page, `f=0.0&view=${view}&stage=nope`);
    assert.match(await text(page, ".notice"), /no stage “nope”, so this is loop-nest/);
  }
});

onPage("another stage, or the removed lines, leave the same line in sight", [NEST], async (page) => {
  await open(page, "f=0.0&view=ir&stage=input");
  await scroll(page, ".ir .rows", 19 * 60);
  const line = await firstLine(page);
  for (const key of ["]", "r", "r", "["]) {
    await press(page, key);
    assert.equal(await firstLine(page), line, key);
  }
});

onPage("the theme is remembered", [HELLO], async (page) => {
  const paper = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const first = await paper();
  await page.keyboard.press("t");
  await reload(page, "#overview");
  assert.notEqual(await paper(), first);
  await page.keyboard.press("t");
  assert.equal(await paper(), first);
});

onPage("the arrows and Enter open a function from the search, and the focus shows", [HELLO], async (page) => {
  const outline = () => page.evaluate(() => getComputedStyle(document.activeElement).outlineStyle);
  await page.keyboard.type("/t");
  assert.equal(await outline(), "solid");
  for (const [key, name] of [["ArrowDown", "to_upper"], ["ArrowDown", "_start"], ["ArrowUp", "to_upper"]]) {
    await press(page, key);
    assert.equal(await text(page, "h1"), name);
  }
  await page.fill("#search", "start");
  await press(page, "Enter");
  assert.equal(await text(page, "h1"), "_start");
  await page.keyboard.press("Shift+Tab");
  assert.equal(await outline(), "solid");
});

onPage("IR and assembly are searched, with a count", [HELLO], async (page) => {
  for (const [view, sought, row] of [["ir", "i8x16", ".line"], ["assembly", "ret", ".pair"]]) {
    await open(page, `f=0.1&view=${view}`);
    await page.keyboard.type(`f${sought}`);
    const matches = await count(page, `.rows ${row}:has-text("${sought}")`);
    assert.ok(matches > 1);
    assert.equal(await text(page, ".matches"), `${matches} matching lines`);
    await page.keyboard.press("Enter");
    await page.keyboard.press("Enter");
    assert.equal(await text(page, ".matches"), `2 of ${matches} matching lines`);
    assert.ok((await text(page, ".target")).includes(sought));
    await assertInSight(page, ".target");
  }
});
