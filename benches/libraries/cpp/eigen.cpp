// Fits a linear model by the normal equations and by QR, inverts a matrix, and transforms a cloud of points.

#include "driver.h"
#include <Eigen/Dense>

using namespace Eigen;

constexpr int SAMPLES = 400, FEATURES = 120, POINTS = 50000;
static MatrixXd design, covariance;
static VectorXd observed, by_cholesky, by_qr;
static Matrix3Xf cloud, moved;
static Affine3f pose;

template <typename Dense> static void randomize(Dense &values, int rows, int columns) {
    values.resize(rows, columns);
    for (auto &value : values.reshaped())
        value = random_signed();
}

template <typename Dense> static void absorb_all(const Dense &values) {
    absorb(values.data(), values.size() * sizeof *values.data());
}

void prepare() {
    randomize(design, SAMPLES, FEATURES);
    randomize(observed, SAMPLES, 1);
    randomize(cloud, 3, POINTS);
    randomize(pose.matrix(), 4, 4);
    pose.makeAffine();
}

void work() {
    MatrixXd gram = design.transpose() * design;
    LLT<MatrixXd> cholesky(gram);
    REQUIRE(cholesky.info() == Success);
    by_cholesky = cholesky.solve(design.transpose() * observed);
    by_qr = design.householderQr().solve(observed);
    REQUIRE(by_qr.isApprox(by_cholesky, 1e-9));
    covariance = gram.inverse();

    moved = pose * cloud;
    Vector3f centre = moved.rowwise().mean();
    moved.colwise() -= centre;
}

void digest() {
    absorb_all(by_cholesky);
    absorb_all(by_qr);
    absorb_all(covariance);
    absorb_all(moved);
}
