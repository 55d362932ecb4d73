"""Trains small pipelines with scikit-learn, XGBoost and LightGBM, and exports each with rows to try it on.

Usage: pipelines.py FOLDER
"""

import json
import sys
from pathlib import Path

import lightgbm
import numpy as np
import onnxmltools
import xgboost
from onnx import ModelProto
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn import ensemble, linear_model, preprocessing, svm, tree
from sklearn.base import BaseEstimator
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import GaussianNB
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline

FEATURES = 6
TRAINING_ROWS = 400
TRIAL_ROWS = 150
OPSETS = {"": 18, "ai.onnx.ml": 3}

random = np.random.default_rng(1)
complete = random.normal(size=(TRAINING_ROWS + TRIAL_ROWS, FEATURES)).astype(np.float32)
# The last feature is a category.
complete[:, -1] = random.integers(5, size=len(complete))
gappy = np.where(random.random(complete.shape) < 0.15, np.float32("nan"), complete)

amount = (
    complete[:, 0]
    + complete[:, 1] * complete[:, 2]
    + (complete[:, -1] % 2)
    + random.normal(size=len(complete))
)
two_classes = (amount > 0.5).astype(np.int64)
four_classes = np.digitize(amount, [-1, 0.5, 2])
TARGETS = {"amount": amount, "two": two_classes, "four": four_classes}
NAMED = np.array(["ash", "birch", "cedar", "oak"])[four_classes]


def save(folder: Path, name: str, model: ModelProto, rows: np.ndarray) -> None:
    (folder / f"{name}.onnx").write_bytes(model.SerializeToString())
    values = [None if np.isnan(value) else float(value) for value in rows[TRAINING_ROWS:].flat]
    feed = {"type": rows.dtype.name, "dims": [TRIAL_ROWS, FEATURES], "values": values}
    (folder / f"{name}.json").write_text(json.dumps(feed))


def export_scikit_learn(folder: Path) -> None:
    def export(
        name: str, model: BaseEstimator, rows: np.ndarray, target: np.ndarray, has_maps: bool = False
    ) -> None:
        model.fit(rows[:TRAINING_ROWS], target[:TRAINING_ROWS])
        can_have_maps = hasattr(model, "classes_") and not isinstance(model, svm.LinearSVC)
        options = {id(model): {"zipmap": has_maps}} if can_have_maps else None
        save(folder, f"sklearn_{name}", to_onnx(model, rows[:1], options=options, target_opset=OPSETS), rows)

    for kind in ["two", "four"]:
        target = TARGETS[kind]
        export(f"forest_{kind}", ensemble.RandomForestClassifier(10, random_state=1), gappy, target)
        export(f"boosting_{kind}", ensemble.GradientBoostingClassifier(n_estimators=10), complete, target)
        export(f"logistic_{kind}", linear_model.LogisticRegression(), complete, target)
        export(f"linear_svm_{kind}", svm.LinearSVC(), complete, target)
        export(f"svm_{kind}", svm.SVC(kernel="poly"), complete, target)
        export(f"calibrated_svm_{kind}", svm.SVC(probability=True, random_state=1), complete, target)
    export("named_classes", tree.DecisionTreeClassifier(random_state=1), gappy, NAMED)
    export("with_maps", ensemble.ExtraTreesClassifier(10, random_state=1), complete, NAMED, has_maps=True)
    export("forest_amount", ensemble.RandomForestRegressor(10, random_state=1), gappy, amount)
    export("two_amounts", tree.DecisionTreeRegressor(random_state=1), complete, np.c_[amount, -amount])
    export("ridge", linear_model.Ridge(), complete, amount)
    export("doubles", linear_model.LogisticRegression(), complete.astype(np.float64), four_classes)
    export("svm_amount", svm.SVR(kernel="sigmoid", gamma=0.05), complete, amount)
    export("outliers", svm.OneClassSVM(), complete, amount)
    export("bayes", GaussianNB(), complete, four_classes)
    export("perceptron", MLPClassifier((8,), max_iter=20, random_state=1), complete, four_classes)
    columns = make_column_transformer(
        (
            make_pipeline(SimpleImputer(), preprocessing.StandardScaler(), preprocessing.Normalizer()),
            [0, 1, 2],
        ),
        (make_pipeline(SimpleImputer(), preprocessing.Binarizer()), [3, 4]),
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), [5]),
        (preprocessing.OrdinalEncoder(), [5]),
    )
    rows = np.c_[gappy[:, :-1], complete[:, -1]]
    export("steps", make_pipeline(columns, linear_model.LogisticRegression()), rows, NAMED)


def export_boosters(folder: Path) -> None:
    inputs = [("X", FloatTensorType([None, FEATURES]))]
    for kind, target in TARGETS.items():
        is_amount = kind == "amount"
        examples = gappy[:TRAINING_ROWS], target[:TRAINING_ROWS]
        model = (xgboost.XGBRegressor if is_amount else xgboost.XGBClassifier)(n_estimators=20).fit(*examples)
        save(folder, f"xgboost_{kind}", onnxmltools.convert_xgboost(model, initial_types=inputs), gappy)

        model = (lightgbm.LGBMRegressor if is_amount else lightgbm.LGBMClassifier)(
            n_estimators=20, verbose=-1
        )
        model.fit(*examples, categorical_feature=[FEATURES - 1])
        exported = onnxmltools.convert_lightgbm(model, initial_types=inputs, zipmap=False)
        save(folder, f"lightgbm_{kind}", exported, gappy)


if __name__ == "__main__":
    output = Path(sys.argv[1])
    output.mkdir(parents=True, exist_ok=True)
    export_scikit_learn(output)
    export_boosters(output)
