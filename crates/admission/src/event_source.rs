//! The rule for a CloudEventSource or ClusterCloudEventSource.

use shoal_api::CloudEventSourceSpec;
use shoal_scaling::Invalid;

pub fn check(spec: &CloudEventSourceSpec) -> Result<(), Invalid> {
    if let Some(filter) = &spec.event_subscription
        && !filter.included_event_types.is_empty()
        && !filter.excluded_event_types.is_empty()
    {
        let cause = "cannot have both includedEventTypes and excludedEventTypes";
        return Err(Invalid::new("spec.eventSubscription", cause));
    }
    Ok(())
}
