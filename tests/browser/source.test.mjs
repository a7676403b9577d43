// The page in the user's terms: the source, what ran, the verdicts, and small screens.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { FRONTEND, HELLO, assertInSight, count, file, flyjib, follow, inRepository, onPage, open, press, text, texts } from "./support.mjs";

const PROGRAMS = inRepository("tests/cli/programs");
const LOOPS = [`${PROGRAMS}/loops.c.wasm`, "--source-dir", PROGRAMS];
const PROFILE = file("loops.profile", "");
flyjib("run", "--profile-generate", PROFILE, "--invoke", "run", LOOPS[0], "4096");

const box = (page, selector) => page.locator(selector).first().boundingBox();

onPage("the source stands beside remarks, IR and assembly, as text", LOOPS, async (page) => {
  await follow(page, ".item:has-text('step')");
  await page.hover(".remark:has-text('makes a call')");
  assert.match(await text(page, ".source .current"), /while \(i < n \/ 64\)/);
  assert.ok((await texts(page, ".source .row")).some((line) => line.endsWith("// call <b>&amp;</b>")));
  for (const [key, selector] of [["2", ".line:has-text(' = call ')"], ["3", ".half[data-source='loops.c:9']"]]) {
    await press(page, key);
    await page.locator(selector).first().hover();
    assert.match(await text(page, ".source .current"), key === "2" ? /outside\(a\[i\]\)/ : /\/\/ scale/);
  }
});

onPage("a source that is not found is named", [file("moved.wasm", readFileSync(LOOPS[0]))], async (page) => {
  await follow(page, ".item:has-text('step')");
  assert.match(await text(page, ".source"), /loops\.c.*--source-dir/);
});

onPage("a profile leads to the hottest loop that is not vectorized", [...LOOPS, "--profile-use", PROFILE], async (page) => {
  assert.equal(await text(page, ".item .name"), "energy");
  assert.match(await text(page, "#hottest tbody tr"), /energy.*loops\.c:15.*✗.*reordered/);
  assert.match(await text(page, "#hottest"), /runs 40 of 50 times, and otherwise its arrays overlap/);
  await follow(page, "#hottest a");
  assert.match(await text(page, ".remark.target"), /reordered.*Try: /);
  assert.match(await text(page, ".source .current"), /\/\/ energy/);
});

onPage("“vectorized” leads to the fast copy", [HELLO], async (page) => {
  await press(page, "j");
  await follow(page, "#loops .applied .where");
  assert.match(await text(page, ".line.target"), /fast copy/);
  assert.equal(await count(page, ".line.target.added"), 1);
});

// The rows overlap too much to be reordered, and each is a loop of bytes.
const ROWS = `(module (memory 1) (func (param $to i32) (param $rows i32) (param $n i32) (local $i i32)
  (loop
    (local.set $i (i32.const 0))
    (loop
      (i32.store8 (i32.add (local.get $to) (local.get $i)) (i32.add (i32.load8_u (i32.add (local.get $to) (local.get $i))) (i32.const 1)))
      (br_if 0 (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $n))))
    (local.set $to (i32.load (local.get $to)))
    (br_if 0 (local.tee $rows (i32.sub (local.get $rows) (i32.const 1)))))))`;

onPage("a nest whose inner loop gains shows no bad news", [file("rows.wat", ROWS)], async (page) => {
  await press(page, "j");
  assert.deepEqual(await texts(page, "#loops .verdict:is(:has-text('vectorize'), :has-text('loop-nest'))"), ["– loop-nest", "✓ vectorize"]);
  assert.equal(await count(page, "#loops .missed"), 0);
});

// The vectorizer refuses the calls, and a later pass removes one of them.
const FILLS = `(module (memory 1) (func $again (param $at i32)
  (loop (memory.fill (local.get $at) (i32.const 0) (i32.const 24)) (call $again (local.get $at)) (br_if 0 (i32.load (local.get $at))))))`;

onPage("in the graph, a later tick hides no refusal", [file("fills.wat", FILLS)], async (page) => {
  await open(page, "f=0.0&view=graph&stage=input");
  assert.deepEqual(await texts(page, ".node.header .mark"), ["✗✓"]);
});

onPage("a slot that stays keeps its name", [FRONTEND], async (page) => {
  await open(page, "f=0.0&view=ir&stage=sroa");
  const slots = async (change) => (await texts(page, `.line.${change} .code`)).flatMap((line) => /(ss\d+) = /.exec(line)?.[1] ?? []);
  assert.deepEqual([await slots("removed"), await slots("kept"), await slots("added")], [["ss0"], ["ss1"], []]);
});

// `(module (func (call 1)) (func))`, with no names.
const STRIPPED = Buffer.from("0061736d0100000001040160000003030200000a0902040010010b02000b", "hex");

onPage("nameless functions link to their callers and callees", [file("stripped.wasm", STRIPPED)], async (page) => {
  assert.match(await text(page, ".notice"), /no names.*--strip-all/);
  await press(page, "j");
  await follow(page, "[aria-label=Calls] a");
  assert.equal(await text(page, "h1"), "wasm[0]::function[1]");
  await follow(page, "[aria-label='Called by'] a");
  assert.equal(await text(page, "h1"), "wasm[0]::function[0]");
});

onPage("the sidebar can be hidden", [HELLO], async (page) => {
  const before = await box(page, "main");
  await page.keyboard.press("s");
  assert.ok((await box(page, "main")).width > before.width + 200);
  assert.equal(await page.locator("#search").isVisible(), false);
  await page.click("#fold");
  assert.deepEqual(await box(page, "main"), before);
});

for (const width of [640, 390]) {
  onPage(`at ${width} px every view fits, and can be read`, [...LOOPS, "--profile-use", PROFILE], async (page) => {
    const overflow = () => page.evaluate(() => Math.max(...["html", "main"].map((name) => document.querySelector(name).scrollWidth)) - innerWidth);
    await page.setViewportSize({ width, height: 800 });
    assert.ok((await overflow()) <= 0);
    await follow(page, ".item:has-text('step')");
    assert.equal(await page.locator("#search").isVisible(), false);
    assert.ok((await box(page, ".remark .message")).width > 0.7 * width);
    for (const key of ["4", "2", "1", "3"]) {
      await press(page, key);
      assert.ok((await overflow()) <= 0, key);
      await assertInSight(page, ".tabs");
    }
    const clipped = await page.$$eval(".half.plain", (halves) => halves.filter((half) => half.scrollWidth > half.clientWidth).length);
    assert.equal(clipped, 0);
  });
}
