// What the tests of the page of `flyjib explore` share. `.ci/test-browser` runs them in each browser that `BROWSER` names.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { after, test } from "node:test";
import { fileURLToPath, pathToFileURL } from "node:url";

// Unlike `import`, this heeds NODE_PATH.
const { chromium, firefox } = createRequire(import.meta.url)("playwright-core");

export const inRepository = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
export const HELLO = inRepository("examples/hello.wat");
export const FRONTEND = inRepository("tests/browser/frontend.clif");
export const NEST = inRepository("benches/nests/wasm/lu.wasm");

const folder = mkdtempSync(join(tmpdir(), "flyjib-browser-"));
const find = (...names) =>
  process.env.PATH.split(delimiter).flatMap((dir) => names.map((name) => join(dir, name))).find(existsSync) ?? assert.fail(`no ${names[0]} on PATH`);
const browser = await {
  chromium: () => chromium.launch({ executablePath: find("chromium", "chromium-browser"), args: ["--disable-gpu", "--disable-quic"] }),
  // This channel drives an ordinary Firefox, by WebDriver BiDi.
  firefox: () => firefox.launch({ executablePath: find("firefox-esr", "firefox"), channel: "moz-firefox" }),
}[process.env.BROWSER]();
const context = await browser.newContext({ viewport: { width: 1400, height: 800 }, colorScheme: "light" });
// This only ends a test that hangs, so a busy machine must not reach it.
context.setDefaultTimeout(180_000);
after(async () => {
  await browser.close();
  rmSync(folder, { recursive: true });
});

export const flyjib = (...args) => execFileSync(process.env.FLYJIB, args, { stdio: "pipe" });

export function file(name, text) {
  writeFileSync(join(folder, name), text);
  return join(folder, name);
}

/** Tests the page for some arguments. It must log nothing, and ask for nothing but itself. */
export function onPage(name, args, body) {
  test(name, async () => {
    const output = join(mkdtempSync(join(folder, "page-")), "page.html");
    flyjib("explore", "-o", output, ...args);
    const url = pathToFileURL(output).href;
    const page = await context.newPage();
    const incidents = [];
    page.on("console", (message) => incidents.push(message.text()));
    page.on("pageerror", (error) => incidents.push(error.message));
    page.on("request", (request) => request.url().split("#")[0] === url || incidents.push(request.url()));
    await page.goto(url);
    await page.locator("#overview").waitFor();
    await body(page, incidents);
    await page.close();
    assert.deepEqual(incidents, []);
  });
}

/** Does something that changes the view, and waits for the new one. */
export async function leadsOn(page, action) {
  const old = await page.$("main > *");
  await action();
  await page.waitForFunction((element) => !element.isConnected, old);
}

export const press = (page, key) => leadsOn(page, () => page.keyboard.press(key));
export const follow = (page, selector) => leadsOn(page, () => page.locator(selector).first().click());
export const open = (page, fragment) => leadsOn(page, () => page.evaluate((hash) => (location.hash = hash), fragment));
export const texts = (page, selector) => page.locator(selector).allTextContents();
export const text = (page, selector) => page.locator(selector).first().textContent();
export const count = (page, selector) => page.locator(selector).count();
export const listed = (page) => texts(page, ".item .name");
export const blocks = (page, selector) => page.$$eval(selector, (nodes) => nodes.map((node) => node.dataset.block));

export async function assertInSight(page, selector) {
  const { y, height } = await page.locator(selector).first().boundingBox();
  assert.ok(y >= 0 && y + height <= page.viewportSize().height, `${selector} is at ${y}`);
}
