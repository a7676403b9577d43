// Each view of the page, and the list beside them.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { FRONTEND, HELLO, NEST, assertInSight, blocks, count, file, follow, leadsOn, listed, onPage, open, press, text, texts } from "./support.mjs";

onPage("the overview leads to a function, and links and Back work", [HELLO], async (page) => {
  assert.deepEqual(await texts(page, ".tile b"), ["1", "0", "1"]);
  assert.deepEqual(await listed(page), ["to_upper", "_start"]);
  await follow(page, ".tile.declined");
  assert.deepEqual(await listed(page), ["_start"]);
  await follow(page, ".item");
  assert.match(await text(page, ".notice"), /Not optimized: it holds nothing/);

  await page.selectOption("#show", "all");
  await follow(page, ".item");
  await press(page, "3");
  await page.reload();
  await page.locator(".assembly").waitFor();
  assert.equal(await text(page, "h1"), "to_upper");
  await leadsOn(page, () => page.goBack());
  assert.match(await text(page, ".tabs [aria-current]"), /Remarks/);
  await open(page, "f=9.9&view=nope&show=nope");
  assert.match(await text(page, ".notice"), /no function 9.9/);
});

onPage("the keys search, step and switch the theme", [HELLO], async (page) => {
  await press(page, "j");
  await press(page, "j");
  assert.equal(await text(page, "h1"), "_start");
  await page.keyboard.type("/UPPER");
  assert.deepEqual(await listed(page), ["to_upper"]);
  await press(page, "Enter");
  await press(page, "2");
  await press(page, "[");
  assert.equal(await text(page, ".stage[aria-current]"), "input");
  await press(page, "o");
  assert.equal(await count(page, "#overview"), 1);

  const paper = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await paper();
  await page.keyboard.press("t");
  assert.notEqual(await paper(), light);
});

onPage("a remark leads to its block, where the changes are marked", [HELLO], async (page) => {
  await press(page, "j");
  assert.match(await text(page, "#loops .remark.applied"), /vectorized with 16 lanes.*offset 0x72/);
  const [header] = (await text(page, "#loops .where")).split(",");
  await follow(page, "#loops .where");
  assert.match(await text(page, ".stage[aria-current]"), /^vectorize/);
  assert.match(await text(page, ".line.target"), new RegExp(`${header}\\b.*fast copy`));
  await assertInSight(page, ".line.target");
  assert.match(await text(page, ".line.target + .line"), /vectorized/);
  assert.ok((await texts(page, ".line.added")).some((line) => line.includes("load.i8x16")));
  assert.ok(!(await texts(page, ".line.kept, .line.removed")).some((line) => line.includes("i8x16")));

  const before = await texts(page, ".line:is(.kept, .removed) .code");
  await press(page, "[");
  assert.deepEqual(await texts(page, ".line .code"), before);
  await press(page, "]");
  await page.keyboard.press("n");
  assert.equal(await count(page, ".line.target:is(.added, .removed)"), 1);
  assert.ok((await count(page, ".line.removed")) > 0);
  await press(page, "r");
  assert.equal(await count(page, ".line.removed"), 0);
});

onPage("slots and copies are explained at their lines", [FRONTEND], async (page) => {
  await press(page, "j");
  assert.match(await text(page, ".remark.applied"), /sroa.*ss0.*line 10/);
  assert.match(await text(page, ".remark.missed"), /sroa.*ss1 stays.*line 11/);
  await follow(page, ".remark.missed .message a");
  assert.deepEqual(await texts(page, ".found"), ["ss1", "ss1"]);
  await press(page, "j");
  assert.deepEqual((await texts(page, ".line.removed .code")).map((line) => line.trim()), ["call fn1(v0)", "call fn2(v0)"]);

  await open(page, "f=0.2&view=graph&stage=input");
  assert.deepEqual(await blocks(page, ".node.cold"), ["block3"]);
  assert.deepEqual([await count(page, ".edge"), await count(page, ".edge.back"), await count(page, ".node.header")], [5, 1, 0]);
  assert.match(await text(page, ".notice"), /1 unreachable block/);
});

onPage("the graph tells loops and fast copies apart, and leads to a block", [NEST], async (page) => {
  await open(page, "f=0.0&view=graph&stage=input");
  const original = await blocks(page, ".node");
  assert.deepEqual(await blocks(page, ".node.header"), ["block4", "block8", "block14"]);
  assert.deepEqual(await blocks(page, ".node.header.depth-3"), ["block14"]);
  assert.equal(await count(page, ".node.fast"), 0);

  await press(page, "]");
  const fast = await blocks(page, ".node.fast");
  assert.ok((await count(page, ".node.fast.header")) >= 3);
  assert.ok(!fast.some((block) => original.includes(block)));
  const boxes = await page.$$eval(".node rect", (rects) => rects.map((rect) => rect.getBoundingClientRect().toJSON()));
  const meet = (a, b) => a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  assert.ok(!boxes.some((a) => boxes.some((b) => meet(a, b))));

  await follow(page, `[data-block=${fast.at(-1)}]`);
  assert.match(await text(page, ".line.target"), new RegExp(`${fast.at(-1)}\\b.*fast copy`));
  await assertInSight(page, ".line.target");
});

onPage("the stage of a loop pass shows its kernels", [NEST], async (page) => {
  await open(page, "f=0.0&view=ir&stage=input");
  assert.equal(await count(page, ".kernels"), 0);

  await press(page, "]");
  const stages = ["lifted", "rescheduled", "in lanes"].map((stage) => `Kernel of block4, ${stage}`);
  assert.deepEqual(await page.locator(".kernels summary").allTextContents(), stages);
  await page.getByText(stages[2]).click();
  assert.match(await page.locator(".kernels [open] pre").innerText(), /require .*in \d vectors of 2 lanes/s);
});

const crowded = Array.from({ length: 24 }, (_, index) => index + 1);
const SPILLING = `target x86_64
function %crowded(i64) -> i64 {
    fn0 = %g()
block0(v0: i64):
${crowded.map((n) => `v${n} = load.i64 v0+${8 * n}`).join("\n")}
    call fn0()
${crowded.map((n) => `store v${n}, v0+${8 * n}`).join("\n")}
    return v0
}`;

onPage("the listings stand side by side, with their spills", [file("spilling.clif", SPILLING)], async (page) => {
  await open(page, "f=0.0&view=assembly");
  for (const side of [":first-child", ":last-child"]) {
    const [spills, reloads] = [await count(page, `.half.spill${side}`), await count(page, `.half.reload${side}`)];
    assert.ok(spills > 10);
    assert.match(await text(page, `.heading > ${side}`), new RegExp(`${spills} spills \\(${spills} by loop depth\\) · ${reloads} reloads`));
  }
  await page.keyboard.press("n");
  assert.match(await text(page, ".pair.target"), /\(%rsp\)spill/);
});

const NAMES = ["</script><img src=x onerror=console.log(1)>", "'><svg onload=console.log(2)>", "__proto__", "größe &amp; 名前"];
const HOSTILE = `(module ${NAMES.map((name) => `(func (@name "${name}") (loop (br 0)))`).join("")})`;

onPage("names stay text", [file("<img src=x>.wat", HOSTILE)], async (page, incidents) => {
  assert.match(await text(page, "h1"), /<img src=x>\.wat$/);
  assert.deepEqual(await listed(page), NAMES);
  for (const name of NAMES) {
    await press(page, "j");
    assert.equal(await text(page, "h1"), name);
  }
  for (const view of ["ir", "assembly", "graph"]) {
    await open(page, `f=0.0&view=${view}&${new URLSearchParams({ block: NAMES[0], find: NAMES[0], q: NAMES[0] })}`);
    assert.deepEqual(await listed(page), [NAMES[0]]);
    assert.equal(await count(page, "img, [onload]"), 0);
  }
  assert.deepEqual(incidents, []);
  await assert.rejects(page.evaluate(() => (document.body.innerHTML = "<b>")), /TrustedHTML|blocked by CSP/);
  await page.close();
  incidents.length = 0;
});

const many = Array.from({ length: 3000 }, (_, index) => `(func $small_${index})`).join("\n");
const MANY = readFileSync(HELLO, "utf8").replace("  (func $to_upper", `${many} (func $to_upper`);

onPage("thousands of functions are searched, sorted and scrolled", [file("many.wat", MANY), "--size-limit", "0.5"], async (page) => {
  assert.equal(await text(page, "#tally"), "3,002 functions");
  assert.match(await text(page, ".notice"), /lacks the code of [\d,]+ functions/);
  assert.ok((await count(page, ".item")) < 200);
  await page.$eval("#functions .rows", (rows) => (rows.scrollTop = rows.scrollHeight));
  await follow(page, ".item:has-text('_start')");
  assert.match((await texts(page, ".notice")).join(), /--function 3002/);

  await page.fill("#search", "small_299");
  assert.equal((await listed(page)).length, 11);
  await page.fill("#search", "why:16 lanes");
  assert.deepEqual(await listed(page), ["to_upper"]);
  await page.fill("#search", "");
  await page.selectOption("#sort", "size");
  assert.equal(await text(page, ".item .name"), "to_upper");
  await page.selectOption("#show", "by:vectorize");
  assert.equal(await text(page, "#tally"), "1 of 3,002 functions");
});

const chain = Array.from({ length: 3000 }, (_, n) => `block${n + 1}:\nbrif v0, block${n + 2}, block${(n % 50 ? n + 1 : n) + 1}`);
const LONG = `function %long(i32) {\nblock0(v0: i32):\njump block1\n${chain.join("\n")}\nblock3001:\nreturn\n}`;

onPage("of thousands of blocks, the near ones are drawn", [file("long.clif", LONG), "--stock"], async (page) => {
  await open(page, "f=0.0&view=graph");
  assert.match(await text(page, ".notice"), /Of 3,002 blocks, these 300 are near block0/);
  await follow(page, ".more text");
  assert.match(await text(page, ".notice"), /near block299\b/);
  await page.keyboard.type("f2500");
  await press(page, "Enter");
  await assertInSight(page, ".node.target");
  await follow(page, ".node.target");
  assert.match(await text(page, ".line.target"), /block2500:/);
  await assertInSight(page, ".line.target");
  assert.ok((await count(page, ".line")) < 200);
});
