"""A clinic holds diagnoses and 5 measurements, a lab 25 more. They train one network under encryption."""

from sklearn.datasets import load_breast_cancer
from torch import nn, optim

from leveret.pipeline import HeteroNN, InteractiveLayer, PipeLine

patients = load_breast_cancer(as_frame=True).frame.rename_axis("id")
data = {"clinic": patients.iloc[:, 25:], "lab": patients.iloc[:, :25]}

network = HeteroNN(name="diagnosis", epochs=5, batch_size=64, validation_fraction=0.3)
clinic = network.get_party_instance(role="guest", party_id="clinic").component_param(label="target")
lab = network.get_party_instance(role="host", party_id="lab")
clinic.add_bottom_model(nn.Sequential(nn.Linear(5, 8), nn.ReLU()))
lab.add_bottom_model("binned")  # so the lab gets no gradient, from which it could read the diagnoses
clinic.set_interactive_layer(InteractiveLayer(out_dim=8))
top = nn.Sequential(nn.Linear(8, 1), nn.Sigmoid())
clinic.add_top_model(top)
network.compile(optim.Adam(top.parameters(), lr=0.01), nn.BCELoss())

summary, history, model = PipeLine().add_component(network).fit(data=data)
print(history[["epoch", "loss"]])
print(f"AUC on held-out patients: {summary['metrics']['validate']['auc']:.3f}")
print(model.predict(data).head())
