"""A pipeline script in FATE's style. Only its imports know of Leveret."""

import torch as t
from leveret.fate.backend.pipeline import PipeLine
from leveret.fate.component import DataTransform, Evaluation, FeatureScale, HomoNN, Reader
from leveret.fate.component.nn import TrainerParam
from leveret.fate.interface import Data
from sklearn.datasets import load_breast_cancer

from leveret.fate import fate_torch_hook

fate_torch_hook(t)
pipeline = PipeLine().set_initiator(role="guest", party_id=9999)
pipeline.set_roles(guest=9999, host=10000, arbiter=10000)

patients = load_breast_cancer(as_frame=True).frame.rename_axis("id")
for start, name in enumerate(["north", "south", "new"]):
    patients.iloc[start::3].to_csv(f"{name}.csv")
    pipeline.add_upload_data(f"{name}.csv", table_name=name, namespace="clinics")
pipeline.upload(drop=1)

reader = Reader(name="reader_0")
reader.get_party_instance("guest", 9999).component_param(table={"name": "north", "namespace": "clinics"})
reader.get_party_instance("host", 10000).component_param(table={"name": "south", "namespace": "clinics"})
transform = DataTransform(name="data_transform_0", with_label=True, label_name="target")
scale = FeatureScale(name="scale_0")
network = HomoNN(
    name="nn_0",
    model=t.nn.Sequential(t.nn.Linear(30, 1), t.nn.Sigmoid()),
    loss=t.nn.BCELoss(),
    optimizer=t.optim.Adam(lr=0.05),
    trainer=TrainerParam(trainer_name="fedavg_trainer", epochs=5, batch_size=64),
)
pipeline.add_component(reader)
pipeline.add_component(transform, data=Data(data=reader.output.data))
pipeline.add_component(scale, data=Data(data=transform.output.data))
pipeline.add_component(network, data=Data(train_data=scale.output.data))
pipeline.compile()
pipeline.fit()
print(pipeline.get_component("nn_0").get_summary()["loss_history"])

pipeline.deploy_component([transform, scale, network])
new_rows = Reader(name="reader_1", table={"name": "new", "namespace": "clinics"})
scoring = PipeLine()
scoring.add_component(new_rows)
scoring.add_component(pipeline, data=Data(predict_input={transform.input.data: new_rows.output.data}))
scoring.add_component(Evaluation(name="evaluation_0"), data=Data(data=network.output.data))
scoring.predict()
print(scoring.get_component("nn_0").get_output_data(limits=3))
metrics = scoring.get_component("evaluation_0").get_summary()["nn_0"]["predict"]
print(f"AUC on new patients: {metrics['auc']:.3f}")
