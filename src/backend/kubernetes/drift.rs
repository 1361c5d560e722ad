//! How an object in the cluster has come to differ from what Helm applied. No I/O.

use serde_json::Value;

use crate::base::quantity::millicores;

/// The field managers of people, as opposed to those of controllers. A restart changes nothing that matters.
fn is_person(entry: &Value) -> bool {
    let manager = entry["manager"].as_str().unwrap_or_default();
    ["kubectl", "k9s"].iter().any(|tool| manager.starts_with(tool)) && manager != "kubectl-rollout"
}

/// Helm puts back a field that was changed, but never takes away one that was added.
pub fn is_edited(live: &Value) -> bool {
    let entries = live["metadata"]["managedFields"].as_array().into_iter().flatten();
    entries
        .filter(|entry| is_person(entry) && entry["subresource"].is_null())
        .any(|entry| ["f:spec", "f:data"].iter().any(|part| !entry["fieldsV1"][part].is_null()))
}

/// The first field of `applied` that `live` does not have. What the server or a controller added is no drift.
pub fn first_difference(path: &str, applied: &Value, live: &Value) -> Option<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    match applied {
        Value::Object(fields) => {
            fields.iter().find_map(|(key, value)| first_difference(&format!("{path}.{key}"), value, &live[key]))
        }
        Value::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(index, item)| first_difference(&format!("{path}[{index}]"), item, &live[index])),
        // The server drops empty values, or fills in its defaults.
        Value::Null => None,
        _ if *applied == "" || (live.is_null() && (*applied == 0 || *applied == false)) => None,
        // It also respells amounts, as 1Gi for 1024Mi.
        _ if applied == live
            || path.contains(".resources.") && millicores(&text(applied)) == millicores(&text(live)) =>
        {
            None
        }
        _ if path.ends_with(".sizeLimit") => None,
        _ => Some(path.trim_start_matches('.').to_owned()),
    }
}

/// With `is_autoscaled`, the number of replicas is not Helm's to decide.
pub fn describe(applied: &Value, live: Option<&Value>, is_autoscaled: bool) -> Option<String> {
    let kind = applied["kind"].as_str()?;
    let name = applied["metadata"]["name"].as_str()?;
    // These come and go by themselves.
    if ["Job", "Pod"].contains(&kind) {
        return None;
    }
    let Some(live) = live else { return Some(format!("its {kind} {name} is missing")) };
    // Programs rewrite their own certificates.
    if kind == "Secret" {
        return None;
    }
    let mut body = applied.as_object()?.clone();
    body.retain(|key, _| !["apiVersion", "metadata", "status"].contains(&key.as_str()));
    if is_autoscaled {
        body.get_mut("spec").and_then(Value::as_object_mut).map(|spec| spec.remove("replicas"));
    }
    match first_difference("", &body.into(), live) {
        Some(field) if field == "spec.replicas" => {
            Some(format!("its {kind} {name} was scaled to {}", live["spec"]["replicas"]))
        }
        Some(field) => Some(format!("{field} of its {kind} {name} was changed")),
        None => is_edited(live).then(|| format!("its {kind} {name} was edited by hand")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_tools_of_people_count_as_edits() {
        let counts = |manager| is_person(&json!({ "manager": manager }));
        assert_eq!(["kubectl-edit", "k9s", "kubectl-rollout", "istio"].map(counts), [true, true, false, false]);
    }

    #[test]
    fn what_the_server_adds_drops_or_respells_is_no_drift() {
        let applied = json!({ "a": { "resources": { "memory": "2048Mi", "cpu": 0.5 }, "list": [{ "x": 1 }], "off": false, "none": {}, "blank": "" } });
        let mut live = json!({ "a": { "resources": { "memory": "2Gi", "cpu": "500m" }, "list": [{ "x": 1, "y": 2 }], "blank": "default" } });
        assert_eq!(first_difference("", &applied, &live), None);
        live["a"]["list"][0]["x"] = 2.into();
        assert_eq!(first_difference("", &applied, &live).unwrap(), "a.list[0].x");
    }
}
