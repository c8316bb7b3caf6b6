"""Three hospitals hold the same columns about different patients. They train one model, and export it."""

import joblib
from sklearn.datasets import load_breast_cancer

from leveret.pipeline import HomoLR, PipeLine

patients = load_breast_cancer(as_frame=True).frame
data = {"north": patients.iloc[0::4], "south": patients.iloc[1::4], "east": patients.iloc[2::4]}
unseen = patients.iloc[3::4]

pipeline = PipeLine().set_roles(guest="north", host=["south", "east"])
pipeline.add_component(HomoLR(name="diagnosis-lr", label="target", alpha=0.01))
model = pipeline.fit(data=data).model
print(f"AUC on unseen patients: {model.evaluate(unseen)['metrics']['auc']:.3f}")

# The export holds the scaling too, so it takes raw columns and needs only scikit-learn.
model.download("exported", "sklearn")
exported = joblib.load("exported/sklearn.joblib")
scores = exported.predict_proba(unseen.drop(columns="target"))[:, 1]
print(f"Largest difference from Leveret's scores: {abs(scores - model.predict(unseen)['score']).max():.1e}")
