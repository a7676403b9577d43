//! Finds the principal components of a table, and fits a linear model to it by Cholesky and by SVD.

mod driver;

use driver::Random;
use nalgebra::{DMatrix, DVector};

const SAMPLES: usize = 300;
const FEATURES: usize = 80;

fn prepare(mut random: Random) -> impl Fn() -> Vec<u8> {
    let table = DMatrix::from_fn(SAMPLES, FEATURES, |_, _| f64::from(random.signed()));
    let observed = DVector::from_fn(SAMPLES, |_, _| f64::from(random.signed()));
    move || {
        let gram = table.transpose() * &table;
        let components = gram.clone().symmetric_eigen();
        let projected = &table * components.eigenvectors;
        let by_cholesky = gram.cholesky().unwrap().solve(&table.tr_mul(&observed));
        let decomposition = table.clone().svd(true, true);
        let by_svd = decomposition.solve(&observed, 1e-12).unwrap();
        assert!((&by_svd - &by_cholesky).norm() < 1e-6);
        let variances = projected.row_variance();
        let outputs = variances.iter().chain(&by_cholesky).chain(&by_svd);
        outputs.flat_map(|value| value.to_le_bytes()).collect()
    }
}
