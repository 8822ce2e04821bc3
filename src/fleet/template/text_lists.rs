//! A list of texts as the whole value of a field that takes one.

use minijinja::Value;
use minijinja::value::ValueKind;

use crate::fleet::text_template::{MAX_OUTPUT, TextTemplate, Unfilled};

/// In any other field of Butane's, a list is printed.
pub fn takes_texts(key: &str) -> bool {
    let of_storage = matches!(key, "devices" | "options" | "open_options" | "mount_options");
    let of_users = matches!(key, "groups" | "ssh_authorized_keys" | "ssh_authorized_keys_local");
    let of_system = matches!(key, "extensions" | "kernel_arguments" | "no_proxy" | "should_exist" | "should_not_exist");
    of_storage || of_users || of_system
}

/// Returns the items of the list that `template` made.
pub fn texts_of(list: &Value, template: &TextTemplate) -> Result<Vec<String>, Unfilled> {
    let refuse = |message: &str, hint: &str| Err(template.fault(message).with_hint(hint).into());
    let mut texts = Vec::new();
    let mut bytes = 0;
    for item in list.try_iter().into_iter().flatten() {
        let text = match item.kind() {
            ValueKind::String | ValueKind::Number => item.to_string(),
            ValueKind::Bool => item.is_true().to_string(),
            ValueKind::Undefined => {
                return refuse(
                    "an item of this list is undefined",
                    "fill it in, or drop it with `| select('defined')`",
                );
            }
            _ => return refuse("only a list of texts can fill a list", "make entries with `$for`"),
        };
        bytes += text.len();
        if bytes > MAX_OUTPUT {
            return refuse(&format!("the list is past the limit of {} MiB", MAX_OUTPUT >> 20), "shorten it");
        }
        texts.push(text);
    }
    Ok(texts)
}
