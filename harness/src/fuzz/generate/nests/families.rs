//! Variations on the nests of numerical textbooks.

use super::affine::{Affine, I, J, K, L, T};
use super::author::{Author, Range, counters, upto};
use super::nest::{Item, Op, Value};

impl Author<'_> {
    pub fn family(&mut self) -> Vec<Item> {
        type Family<'a> = fn(&mut Author<'a>) -> Vec<Item>;
        let families: [(u32, Family); 12] = [
            (18, Self::products),
            (9, Self::triangular_update),
            (6, Self::elimination),
            (7, Self::substitution),
            (11, Self::column_sweep),
            (3, Self::orthogonalization),
            (10, Self::matrix_vector),
            (11, Self::convolution),
            (20, Self::stencil),
            (5, Self::table),
            (8, Self::rotating_stencil),
            (8, Self::passes),
        ];
        self.dice.weighted(&families)(self)
    }

    /// An element of a matrix, which is sometimes stored transposed.
    fn operand(&mut self, array: usize, row: Affine, column: Affine) -> Value {
        match self.dice.percent(25) {
            true => self.read(array, &[column, row]),
            false => self.read(array, &[row, column]),
        }
    }

    fn scaled(&mut self, value: Value) -> Value {
        match self.dice.percent(25) {
            true => self.coefficient().op(Op::Mul, value),
            false => value,
        }
    }

    /// Runs `body` a few times, under a counter that is in no subscript.
    fn repeated(&mut self, chance: u32, body: Vec<Item>) -> Vec<Item> {
        match self.dice.percent(chance) {
            true => vec![self.over(upto(T, self.sizes()[3]), body)],
            false => body,
        }
    }

    fn products(&mut self) -> Vec<Item> {
        let ([i, j, k, ..], [m, n, p, _]) = (counters(), self.sizes());
        let (mut items, mut left) = (Vec::new(), self.array(2));
        for (columns, inner) in [(n, p), (p, n)] {
            let (right, result) = (self.array(2), self.array(2));
            let factor = self.operand(left, i, k);
            let op = self.dice.weighted(&[(9, Op::Mul), (1, Op::Add)]);
            let term = self.scaled(factor).op(op, self.operand(right, k, j));
            let ranges = [upto(I, m), upto(J, columns), upto(K, inner)];
            items.extend(self.accumulate(result, ranges, term));
            if self.dice.percent(80) {
                break;
            }
            left = result;
        }
        self.repeated(6, items)
    }

    /// Adds `term` to the elements `[i][j]` of a matrix, in one of the usual orders.
    fn accumulate(
        &mut self,
        matrix: usize,
        [rows, columns, inner]: [Range; 3],
        term: Value,
    ) -> Vec<Item> {
        let [i, j, ..] = counters();
        let target = self.cell(matrix, &[i, j]);
        if self.dice.percent(45) {
            let body = self.reduce(&target, &[inner], term);
            return self.shuffled(&[rows, columns], body);
        }
        let start = match self.dice.percent(60) {
            true => target.assign(Value::Constant(0)),
            false => target.update(Op::Mul, self.coefficient()),
        };
        let iteration = vec![target.update(self.fold(), term)];
        if self.dice.percent(45) {
            let mut body = vec![self.over(columns, vec![start])];
            body.extend(self.shuffled(&[columns, inner], iteration));
            return vec![self.over(rows, body)];
        }
        let mut items = match self.dice.percent(30) {
            true => self.perfect(&[rows, columns], vec![start]),
            false => Vec::new(),
        };
        items.extend(self.shuffled(&[rows, columns, inner], iteration));
        items
    }

    /// Updates of rank k and 2k, and products with a triangular matrix.
    fn triangular_update(&mut self) -> Vec<Item> {
        let ([i, j, k, ..], [n, p, ..]) = (counters(), self.sizes());
        let (result, a) = (self.array(2), self.array(2));
        let (from, below) = self.dice.pick(&[
            (0.into(), i + 1),
            (0.into(), i),
            (i, n),
            (i + 1, n),
            (0.into(), n - i),
        ]);
        if self.dice.percent(35) {
            let other = self.array(2);
            let right = self.dice.pick(&[result, other]);
            let term = self.operand(a, i, k).op(Op::Mul, self.read(right, &[k, j]));
            return self.accumulate(result, [upto(I, n), upto(J, p), (K, from, below)], term);
        }
        let b = if self.dice.percent(50) {
            self.array(2)
        } else {
            a
        };
        let mut term = self.operand(a, i, k).op(Op::Mul, self.operand(b, j, k));
        if a != b {
            let mirror = self.read(b, &[i, k]).op(Op::Mul, self.read(a, &[j, k]));
            term = term.op(Op::Add, mirror);
        }
        self.accumulate(result, [upto(I, n), (J, from, below), upto(K, p)], term)
    }

    /// LU factorization, in which each step updates the rest of the matrix.
    fn elimination(&mut self) -> Vec<Item> {
        let ([i, j, k, ..], [n, ..]) = (counters(), self.sizes());
        let a = self.array(2);
        let rows = (I, k + 1, n);
        let columns = (J, k + 1, self.dice.pick(&[n, n, n + 1, i + 1]));
        let factor = self.cell(a, &[i, k]);
        let divide = factor.update(Op::Div, self.read(a, &[k, k]));
        let term = factor.read().op(Op::Mul, self.operand(a, k, j));
        let update = vec![self.cell(a, &[i, j]).update(Op::Sub, term)];
        let body = if self.dice.percent(50) {
            let row = self.over(columns, update);
            vec![self.over(rows, vec![divide, row])]
        } else {
            let column = vec![self.over(rows, vec![divide])];
            [column, self.shuffled(&[rows, columns], update)].concat()
        };
        vec![self.over(upto(K, n), body)]
    }

    /// Triangular solves, and the factorizations that are made of them.
    fn substitution(&mut self) -> Vec<Item> {
        let ([i, j, k, ..], [n, p, ..]) = (counters(), self.sizes());
        let a = self.array(2);
        if self.dice.percent(50) {
            let (target, diagonal) = (self.cell(a, &[i, j]), self.cell(a, &[i, i]));
            let term = self.read(a, &[i, k]).op(Op::Mul, self.operand(a, k, j));
            let mut left = self.reduce(&target, &[upto(K, j)], term.clone());
            left.push(target.update(Op::Div, self.read(a, &[j, j])));
            let mut body = vec![self.over(upto(J, i), left)];
            if self.dice.percent(50) {
                let right = self.reduce(&target, &[upto(K, i)], term);
                body.push(self.over((J, i, n), right));
            } else {
                let square = self.read(a, &[i, k]).op(Op::Mul, self.read(a, &[i, k]));
                body.extend(self.reduce(&diagonal, &[upto(K, i)], square));
                body.push(diagonal.assign(Value::Root(Box::new(diagonal.read()))));
            }
            return vec![self.over(upto(I, n), body)];
        }
        let rank = self.dice.pick(&[1, 2, 2]);
        let x = self.array(rank);
        let (step, known) = self.dice.pick(&[(1, upto(K, i)), (-1, (K, i + 1, n))]);
        let target = self.cell(x, &[i, j][..rank]);
        let term = self.operand(a, i, k);
        let term = term.op(Op::Mul, self.read(x, &[k, j][..rank]));
        let mut body = self.reduce(&target, &[known], term);
        body.push(target.update(Op::Div, self.read(a, &[i, i])));
        let sides = &[upto(J, p)][..rank - 1];
        if self.dice.percent(50) {
            let body = self.perfect(sides, body);
            vec![self.stepping(upto(I, n), step, body)]
        } else {
            let solve = self.stepping(upto(I, n), step, body);
            self.perfect(sides, vec![solve])
        }
    }

    /// Means and variances of columns, and then their centering or their covariances.
    fn column_sweep(&mut self) -> Vec<Item> {
        let ([i, j, k, ..], [m, n, ..]) = (counters(), self.sizes());
        let (table, means) = (self.array(2), self.array(1));
        let (element, mean) = (self.cell(table, &[i, j]), self.cell(means, &[j]));
        let mut phases = vec![self.reduce(&mean, &[upto(I, m)], element.read())];
        let distance = element.read().op(Op::Sub, mean.read());
        if self.dice.percent(40) {
            let spreads = self.array(1);
            let spread = self.cell(spreads, &[j]);
            let square = distance.clone().op(Op::Mul, distance.clone());
            phases.push(self.reduce(&spread, &[upto(I, m)], square));
        }
        if self.dice.percent(40) {
            phases.push(vec![self.over(upto(I, m), vec![element.assign(distance)])]);
        }
        if self.dice.percent(30) {
            let pairs = self.array(2);
            let pair = self.cell(pairs, &[j, k]);
            let term = element.read().op(Op::Mul, self.read(table, &[i, k]));
            let mut body = self.reduce(&pair, &[upto(I, m)], term);
            body.push(self.cell(pairs, &[k, j]).assign(pair.read()));
            phases.push(vec![self.over((K, j, n), body)]);
        }
        if self.dice.percent(50) {
            phases = vec![phases.concat()];
        }
        let loops = phases.into_iter().map(|body| self.over(upto(J, n), body));
        loops.collect()
    }

    fn orthogonalization(&mut self) -> Vec<Item> {
        let ([i, j, k, ..], [m, n, ..]) = (counters(), self.sizes());
        let (q, r) = (self.array(2), self.array(2));
        let (done, later) = (self.cell(q, &[i, k]), self.cell(q, &[i, j]));
        let (length, overlap) = (self.cell(r, &[k, k]), self.cell(r, &[k, j]));
        let rows = upto(I, m);
        let mut body = self.reduce(&length, &[rows], done.read().op(Op::Mul, done.read()));
        body.push(length.assign(Value::Root(Box::new(length.read()))));
        body.push(self.over(rows, vec![done.update(Op::Div, length.read())]));
        let mut rest = self.reduce(&overlap, &[rows], done.read().op(Op::Mul, later.read()));
        let part = overlap.read().op(Op::Mul, done.read());
        rest.push(self.over(rows, vec![later.update(Op::Sub, part)]));
        body.push(self.over((J, k + 1, n), rest));
        vec![self.over(upto(K, n), body)]
    }

    /// One or two products of a matrix or its transpose with a vector.
    fn matrix_vector(&mut self) -> Vec<Item> {
        let ([i, j, ..], [m, n, ..]) = (counters(), self.sizes());
        let (a, x, y) = (self.array(2), self.array(1), self.array(1));
        let (rows, columns) = (upto(I, m), upto(J, n));
        let element = self.operand(a, i, j);
        let term = element.clone().op(Op::Mul, self.read(x, &[j]));
        let first = self.cell(y, &[i]);
        if self.dice.percent(50) {
            let body = self.reduce(&first, &[columns], term);
            let product = vec![self.over(rows, body)];
            return self.repeated(15, product);
        }
        let (z, w) = (self.array(1), self.array(1));
        let weights = self.dice.pick(&[y, w]);
        let back = element.op(Op::Mul, self.read(weights, &[i]));
        let second = self.cell(z, &[j]).update(Op::Add, back);
        if self.dice.percent(30) {
            return self.shuffled(&[rows, columns], vec![first.update(Op::Add, term), second]);
        }
        let mut body = self.reduce(&first, &[columns], term);
        if self.dice.percent(50) {
            body.push(self.over(columns, vec![second]));
            return vec![self.over(rows, body)];
        }
        let product = vec![self.over(rows, body)];
        [product, self.shuffled(&[rows, columns], vec![second])].concat()
    }

    fn convolution(&mut self) -> Vec<Item> {
        let ([i, j, k, l, _], [m, n, _, few]) = (counters(), self.sizes());
        let rank = self.dice.pick(&[1, 2, 2]);
        let mask_rank = self.dice.pick(&[1, rank, rank]);
        let (out, image, mask) = (self.array(rank), self.array(rank), self.array(mask_rank));
        let stride = self.dice.weighted(&[(9, 1), (1, 2)]);
        let (tap, along) = self.dice.pick(&[
            (upto(L, few), j * stride + l),
            (upto(L, few), j * stride + l),
            (upto(L, few), j + few - 1 - l),
            (upto(L, j + 1), j - l),
        ]);
        let row = if mask_rank == 2 { i + k } else { i };
        let pixel = self.read(image, &[row, along][2 - rank..]);
        let term = pixel.op(Op::Mul, self.read(mask, &[k, l][2 - mask_rank..]));
        let target = self.cell(out, &[i, j][2 - rank..]);
        let pixels = &[upto(I, m), upto(J, n)][2 - rank..];
        let taps = &[upto(K, few), tap][2 - mask_rank..];
        if self.dice.percent(25) {
            return self.shuffled(&[pixels, taps].concat(), vec![target.update(Op::Add, term)]);
        }
        let body = self.reduce(&target, taps, term);
        self.perfect(pixels, body)
    }

    /// Sweeps over grids, each of which feeds the next. With one grid, the sweep is in place.
    fn stencil(&mut self) -> Vec<Item> {
        let rank = self.dice.weighted(&[(3, 1), (6, 2), (2, 3)]);
        let count = self.dice.weighted(&[(3, 1), (6, 2), (2, 3)]);
        let grids: Vec<_> = (0..count).map(|_| self.array(rank)).collect();
        let radius = self.dice.weighted(&[(6, 1), (1, 2)]);
        let (sides, center) = (self.sizes(), &counters()[..rank]);
        let inside = |axis: usize| (axis, radius.into(), sides[axis] - radius);
        let ranges: Vec<_> = [I, J, K][..rank].iter().copied().map(inside).collect();
        let mut sweeps = Vec::new();
        if rank > 1 && self.dice.percent(15) {
            let edge = self.cell(grids[0], &[&[0.into()], &center[1..]].concat());
            let value = self
                .dice
                .pick(&[Value::Constant(0), Value::Index(Affine::of(T))]);
            sweeps.extend(self.perfect(&ranges[1..], vec![edge.assign(value)]));
        }
        for (index, &from) in grids.iter().enumerate() {
            let target = self.cell(grids[(index + 1) % count], center);
            let value = match index > 0 && self.dice.percent(30) {
                true => self.read(from, center),
                false => self.neighbourhood(from, center, radius),
            };
            let iteration = match self.dice.percent(25) {
                true => vec![target.update(Op::Sub, value)],
                false => vec![target.assign(value)],
            };
            sweeps.extend(match self.dice.percent(15) {
                true => self.shuffled(&ranges, iteration),
                false => self.perfect(&ranges, iteration),
            });
        }
        self.repeated(if rank == 1 { 100 } else { 80 }, sweeps)
    }

    /// One sweep in each step of time, after which two or three grids change roles.
    fn rotating_stencil(&mut self) -> Vec<Item> {
        let (rank, count) = (self.dice.pick(&[1, 2]), self.dice.pick(&[2, 2, 3]));
        let grids: Vec<_> = (0..count).map(|_| self.array(rank)).collect();
        let (sides, center) = (self.sizes(), &counters()[..rank]);
        let ranges: Vec<_> = (0..rank)
            .map(|axis| (axis, 1.into(), sides[axis] - 1))
            .collect();
        let mut value = self.neighbourhood(grids[count - 2], center, 1);
        if count == 3 {
            value = value.op(Op::Sub, self.read(grids[0], center));
        }
        if self.dice.percent(20) {
            value = value.op(Op::Add, Value::Index(Affine::of(T)));
        }
        let mut iteration = vec![self.cell(grids[count - 1], center).assign(value)];
        if self.dice.percent(15) {
            let term = self.read(grids[0], center);
            iteration.push(self.local().update(Op::Add, term));
        }
        self.nest.rotated = grids;
        let sweep = self.perfect(&ranges, iteration);
        self.repeated(100, sweep)
    }

    /// Nests that follow each other over the same rows, each using what those before it have made.
    fn passes(&mut self) -> Vec<Item> {
        let ([i, j, ..], [m, n, ..]) = (counters(), self.sizes());
        let (mut grids, mut items) = (vec![self.array(2)], Vec::new());
        for _ in 0..self.dice.pick(&[2, 2, 3]) {
            let [a, b] = [(); 2].map(|()| self.dice.pick(&grids));
            let row = i + self.dice.weighted(&[(8, 0), (1, -1), (1, 1)]);
            let term = self.read(a, &[i, j]).op(Op::Mul, self.read(b, &[row, j]));
            let body = if self.dice.percent(35) {
                let sums = self.array(1);
                let sum = self.cell(sums, &[i]);
                self.reduce(&sum, &[upto(J, n)], term)
            } else {
                let grid = self.array(2);
                grids.push(grid);
                let iteration = self.cell(grid, &[i, j]).assign(term);
                self.perfect(&[upto(J, n)], vec![iteration])
            };
            items.push(self.over(upto(I, m), body));
        }
        items
    }

    fn neighbourhood(&mut self, grid: usize, center: &[Affine], radius: i64) -> Value {
        let diagonals = self.dice.percent(30);
        let neighbour = |author: &mut Self| {
            let axis = author.dice.below(center.len());
            let mut subscripts = center.to_vec();
            for (index, subscript) in subscripts.iter_mut().enumerate() {
                if diagonals || index == axis {
                    subscript.constant += author.dice.between(-radius, radius);
                }
            }
            author.read(grid, &subscripts)
        };
        let mut sum = neighbour(self);
        for _ in 0..self.dice.between(1, 4) {
            let op = self.dice.pick(&[Op::Add, Op::Add, Op::Sub]);
            sum = sum.op(op, neighbour(self));
        }
        sum.op(Op::Mul, self.coefficient())
    }

    /// Shortest paths, and dynamic programming over prefixes and over intervals.
    fn table(&mut self) -> Vec<Item> {
        let ([i, j, k, ..], [n, m, ..]) = (counters(), self.sizes());
        let table = self.array(2);
        let (target, best) = (
            self.cell(table, &[i, j]),
            self.dice.pick(&[Op::Min, Op::Max]),
        );
        let first = self.read(table, &[i, k]);
        match self.dice.below(3) {
            0 => {
                let detour = first.op(Op::Add, self.read(table, &[k, j]));
                let ranges = [upto(K, n), upto(I, n), upto(J, n)];
                self.perfect(&ranges, vec![target.update(best, detour)])
            }
            1 => {
                let split = first.op(Op::Add, self.read(table, &[k + 1, j]));
                let ranges = [(J, i + 1, n), (K, i, j)];
                let row = self.perfect(&ranges, vec![target.update(best, split)]);
                vec![self.stepping(upto(I, n), -1, row)]
            }
            _ => {
                let [above, left, corner] =
                    [[i - 1, j], [i, j - 1], [i - 1, j - 1]].map(|at| self.read(table, &at));
                let value = above.op(best, left).op(Op::Add, corner);
                self.perfect(
                    &[(I, 1.into(), n), (J, 1.into(), m)],
                    vec![target.assign(value)],
                )
            }
        }
    }
}
