//! What Butane 0.29 made of each config.

use serde_json::Value;

use super::{first_difference, replay};
use crate::support::objects::{meaning, opened};
use crate::support::process::mcs;
use crate::support::{Folder, base64};

#[test]
#[ignore = "needs MCS_RECORDINGS"]
fn butane_agrees() {
    replay("butane", |line| {
        let (folder, theirs) = (Folder::new(), &line["result"]);
        let config = folder.write("config.bu", line["butane"].as_str().unwrap());
        lay_out(&folder, &line["files"]);
        let ran = mcs(&["translate", &config, "--files-dir", &folder.path("files"), "--output=json"]);
        // Butane warns of a root partition that moves, which Fedora CoreOS allows, so ours is only a note.
        let warns = ran.stderr.contains(": warning: ") || ran.stderr.contains("while root moves here");
        match ran.code {
            Some(1) if theirs.is_null() && ran.stderr.contains("config.bu:") => None,
            Some(0) if theirs.is_null() => Some("we accept it".into()),
            Some(0) if line["warns"] == true && !warns => Some("we do not warn".into()),
            Some(0) => {
                let ours: Value = serde_json::from_str(&ran.stdout).unwrap();
                first_difference("", &version(&ours), &version(theirs))
                    .or_else(|| first_difference("", &meaning("", &inflated(&ours)), &meaning("", &inflated(theirs))))
            }
            _ => Some(ran.stderr),
        }
    });
}

fn lay_out(folder: &Folder, files: &Value) {
    std::fs::create_dir(folder.path("files")).unwrap();
    for (name, file) in files.as_object().unwrap() {
        let name = format!("files/{name}");
        let path = folder.write(&name, file["text"].as_str().unwrap_or_default());
        folder.set_mode(&name, if file["executable"] == true { 0o755 } else { 0o644 });
        if let Some(target) = file["link"].as_str() {
            std::fs::remove_file(&path).unwrap();
            std::os::unix::fs::symlink(target, &path).unwrap();
        }
    }
}

fn version(result: &Value) -> Value {
    result.pointer("/spec/config").unwrap_or(result)["ignition"]["version"].clone()
}

/// Two gzip encoders give different bytes for the same contents.
fn inflated(value: &Value) -> Value {
    let is_inline = value["source"].as_str().is_some_and(|source| source.starts_with("data:;base64,H4sI"));
    match value {
        Value::Object(_) if is_inline && value["compression"] == "gzip" => {
            let mut resource = value.clone();
            resource["source"] = format!("data:;base64,{}", base64(opened(value))).into();
            resource["compression"] = Value::Null;
            resource
        }
        Value::Object(fields) => fields.iter().map(|(key, value)| (key.clone(), inflated(value))).collect(),
        Value::Array(items) => items.iter().map(inflated).collect(),
        other => other.clone(),
    }
}
