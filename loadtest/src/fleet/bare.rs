//! A client that only makes the writes that the product did, which shows what the API server allows.

use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};
use shoal_testbed::ControlPlane;

use super::Fleet;
use crate::{
    report::{Figure, Unit},
    rig::{Group, Kind, Workloads, Writes},
};

/// The product may take this many times as long.
pub const TIMES: f64 = 1.3;

/// Whether making the ScaledObjects is part of the time.
#[derive(Clone, Copy, PartialEq)]
pub enum Creation {
    Timed,
    Beforehand,
}

/// What the product wrote for one object. The API server's work grows with the fields in a write.
struct Sample {
    name: String,
    hpa: Value,
    status: Value,
}

impl Sample {
    async fn of(group: &Group) -> Result<Self> {
        let get = async |kind| group.api(kind, 0).get(&group.name_of(kind, 0)).await;
        let (object, hpa) = (
            get(Kind::ScaledObject).await?,
            get(Kind::HorizontalPodAutoscaler).await?,
        );
        let metadata = json!({
            "name": hpa.metadata.name,
            "labels": hpa.metadata.labels,
            "annotations": hpa.metadata.annotations,
            "ownerReferences": hpa.metadata.owner_references,
        });
        Ok(Self {
            name: group.name(0),
            hpa: json!({"metadata": metadata, "spec": hpa.data["spec"]}),
            status: json!({"status": object.data["status"]}),
        })
    }

    /// One of its parts, for the object `name`.
    fn renamed(&self, part: &Value, name: &str) -> Result<Value> {
        Ok(part.to_string().replace(&self.name, name).parse()?)
    }
}

impl Fleet<'_> {
    /// The seconds that it takes to make `writes` to so many `objects`. That is done on a new control
    /// plane, since an autoscaler would undo the writes, and so slow the client that it is judged by.
    pub(super) async fn time_a_bare_client(
        &self,
        writes: &Writes,
        objects: usize,
        creation: Creation,
    ) -> Result<f64> {
        let (journal, plane) = (
            &self.rig.journal,
            ControlPlane::start(Default::default()).await?,
        );
        let group = self.rig.group_on(plane.client()?, "bare", objects).await?;
        let workloads = Workloads::in_group(self.rig, group, self.interval.as_secs() as u32);
        let (group, sample) = (&workloads.group, Sample::of(&self.workloads.group).await?);
        let triggers = |index| vec![workloads.prometheus(index)];
        workloads.create_deployments(0..objects).await?;
        if creation == Creation::Beforehand {
            (workloads.create_scaled_objects(0..objects, triggers)).await?;
        }
        if creation == Creation::Beforehand && writes.to("horizontalpodautoscalers") > 0.0 {
            let create = async |index| {
                let hpa = sample.renamed(&sample.hpa, &group.name(index))?;
                group
                    .create(Kind::HorizontalPodAutoscaler, index, hpa)
                    .await
            };
            journal.each("HPAs", 0..objects, create).await?;
        }
        let work = async |index| {
            if creation == Creation::Timed {
                (workloads.create_scaled_object(index, triggers(index))).await?;
            }
            write(group, &sample, creation, index, objects, writes).await
        };

        let start = Instant::now();
        journal.each("A bare client", 0..objects, work).await?;
        let seconds = start.elapsed().as_secs_f64();
        let note = format!(
            "for the same writes to each: {}",
            writes.breakdown(objects as f64)
        );
        journal.record(Figure::new("A bare client's time", seconds, Unit::Seconds).note(note));
        Ok(seconds)
    }
}

/// Makes the share of `writes` that falls to one `of` so many objects.
async fn write(
    group: &Group,
    sample: &Sample,
    creation: Creation,
    index: usize,
    of: usize,
    writes: &Writes,
) -> Result<()> {
    let share = |resource| (index..writes.to(resource) as usize).step_by(of);
    let (name, namespace) = (group.name(index), group.namespace(index));
    for write in share("scaledobjects") {
        let label = json!({"metadata": {"labels": {"write": write.to_string()}}});
        group.patch(Kind::ScaledObject, index, "", label).await?;
    }
    for write in share("horizontalpodautoscalers") {
        let (kind, mut hpa) = (
            Kind::HorizontalPodAutoscaler,
            sample.renamed(&sample.hpa, &name)?,
        );
        if creation == Creation::Timed && write < of {
            group.create(kind, index, hpa).await?;
        } else {
            hpa["spec"]["minReplicas"] = (10 + write / of).into();
            group.replace(kind, index, hpa).await?;
        }
    }
    for write in share("deployments/scale") {
        let scale = json!({"spec": {"replicas": 1 + write / of}});
        group
            .patch(Kind::Deployment, index, "/scale", scale)
            .await?;
    }
    for write in share("scaledobjects/status") {
        let mut status = sample.renamed(&sample.status, &name)?;
        // A write that changes nothing is not stored.
        status["status"]["originalReplicaCount"] = write.into();
        group
            .patch(Kind::ScaledObject, index, "/status", status)
            .await?;
    }
    for write in share("events") {
        let event = json!({
            "metadata": {"name": format!("{name}.bare-{write}")},
            "involvedObject": {"kind": "ScaledObject", "name": name, "namespace": namespace},
            "eventTime": format!("{:.6}", jiff::Timestamp::now()),
            "reason": "LoadTest",
            "action": "LoadTest",
            "message": "A bare client wrote this",
            "reportingComponent": "shoal-loadtest",
            "reportingInstance": "shoal-loadtest",
            "type": "Normal",
        });
        group.create(Kind::Event, index, event).await?;
    }
    Ok(())
}
