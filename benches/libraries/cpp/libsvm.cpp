// Trains a classifier with the default kernel on noisy examples of four classes, and classifies others.

#include "driver.h"
#include <svm.h>

constexpr int CLASSES = 4, FEATURES = 64, TRAINING = 300, QUERIES = 400, PAIRS = CLASSES * (CLASSES - 1) / 2;
static svm_node examples[TRAINING + QUERIES][FEATURES + 1], *rows[TRAINING + QUERIES];
static double labels[TRAINING + QUERIES], decisions[QUERIES][PAIRS];

void prepare() {
    float centres[CLASSES][FEATURES];
    for (auto &centre : centres)
        for (float &value : centre)
            value = random_signed() / 3;
    for (int n = 0; n < TRAINING + QUERIES; n++) {
        int label = random_below(CLASSES);
        labels[n] = label;
        svm_node *node = rows[n] = examples[n];
        // The format leaves out the features that are zero.
        for (int i = 0; i < FEATURES; i++)
            if (random_below(10) > 0)
                *node++ = {i + 1, centres[label][i] + random_signed()};
        node->index = -1;
    }
    svm_set_print_string_function([](const char *) {});
}

void work() {
    svm_problem problem = {TRAINING, labels, rows};
    svm_parameter settings = {};
    settings.svm_type = C_SVC;
    settings.kernel_type = RBF;
    settings.gamma = 1.0 / FEATURES;
    settings.cache_size = 100;
    settings.eps = 1e-3;
    settings.C = 1;
    settings.shrinking = 1;
    REQUIRE(!svm_check_parameter(&problem, &settings));
    svm_model *model = svm_train(&problem, &settings);
    int right = 0;
    for (int n = 0; n < QUERIES; n++)
        right += svm_predict_values(model, rows[TRAINING + n], decisions[n]) == labels[TRAINING + n];
    REQUIRE(right > QUERIES / 2);
    svm_free_and_destroy_model(&model);
}

void digest() { absorb(decisions, sizeof decisions); }
