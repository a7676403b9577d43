// Other work than the script that is measured, for a profile: a grid, records, text and powers.
const side = 120;
let grid = Int8Array.from({ length: side * side }, (_, cell) => (cell * 7919) % 5 >> 2);
for (let step = 0; step < 4; step++) {
  const next = new Int8Array(grid.length);
  for (let cell = side; cell < grid.length - side; cell++) {
    next[cell] = (grid[cell - 1] + grid[cell + 1] + grid[cell - side] + grid[cell + side]) % 2;
  }
  grid = next;
}

const people = Array.from({ length: 6000 }, (_, id) => ({ id, name: `user${(id * 31337) % 4099}`, age: id % 83 }));
people.sort((left, right) => left.age - right.age || (left.name > right.name ? 1 : -1));
const names = new Set(people.map((person) => person.name));
const report = people.map((person) => `${person.name}:${person.age}`).join(",");
const teens = report.match(/[a-z]+\d*:1\d\b/g) ?? [];

let power = 7n;
for (let round = 0; round < 11; round++) power *= power;

JSON.stringify([grid.join(""), JSON.parse(JSON.stringify(people)).length, names.size, teens, `${power}`]);
