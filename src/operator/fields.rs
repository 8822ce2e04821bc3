//! A request's fields, as its schema has them. They say how a query is read, and which names are slips.

use serde_json::{Map, Value};

use super::catalog::Schema;
use super::{Cause, Failure};
use crate::auth::harmless;
use crate::document::nearest;

pub struct Fields(pub(super) Vec<Field>);

pub(super) struct Field {
    pub name: String,
    pub schema: Value,
    pub is_required: bool,
}

impl Fields {
    pub(super) fn of(schema: &Schema) -> Self {
        let mut fields = Self(Vec::new());
        fields.add(&schema.own, &schema.others);
        fields
    }

    /// A flattened struct stands in `allOf`, as a reference.
    fn add(&mut self, schema: &Value, others: &Map<String, Value>) {
        if let Some(target) = schema["$ref"].as_str().and_then(|path| others.get(path.rsplit('/').next()?)) {
            self.add(target, others);
        }
        for part in schema["allOf"].as_array().into_iter().flatten() {
            self.add(part, others);
        }
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            let is_required = schema["required"].as_array().is_some_and(|all| all.iter().any(|one| one == name));
            self.0.push(Field { name: name.clone(), schema: property.clone(), is_required });
        }
    }

    /// Joins a JSON body, which may be empty, and the parameters of the URL. A field that the request lacks is refused,
    /// since a slip in a condition would otherwise select more machines than were meant.
    pub fn request(&self, body: &[u8], parameters: &[(String, String)]) -> Result<Value, Failure> {
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii();
        let mut request = Map::new();
        if !body.is_empty() {
            let not_json = |error| bad(format!("the body is not a JSON object: {}", Failure::of_request(error).detail));
            request = serde_json::from_slice(body).map_err(not_json)?;
        }
        for (name, value) in &request {
            self.named(name)?.check(value)?;
        }
        for (name, text) in parameters {
            let field = self.named(name)?;
            match request.get_mut(name) {
                None => _ = request.insert(name.clone(), field.read(text)?),
                Some(Value::Array(list)) => list.push(text.as_str().into()),
                Some(_) => return Err(bad(format!("`{name}` is given twice"))),
            }
        }
        Ok(request.into())
    }

    fn named(&self, name: &str) -> Result<&Field, Failure> {
        self.0.iter().find(|field| field.name == name).ok_or_else(|| {
            let names: Vec<_> = self.0.iter().map(|field| &*field.name).collect();
            let hint = match nearest(name, names.iter().copied()) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None if names.is_empty() => "this request has none".into(),
                None => format!("there are {}", names.join(", ")),
            };
            bad(format!("there is no field `{}`; {hint}", harmless(name)))
        })
    }
}

impl Field {
    /// The type of an optional field is a list that also has `null`.
    fn is(&self, wanted: &str) -> bool {
        let kind = &self.schema["type"];
        kind == wanted || kind.as_array().is_some_and(|kinds| kinds.iter().any(|kind| kind == wanted))
    }

    fn read(&self, text: &str) -> Result<Value, Failure> {
        let value = match text {
            _ if self.is("array") => vec![text].into(),
            "" if self.is("boolean") => true.into(),
            _ if self.is("boolean") || self.is("integer") => text.parse().unwrap_or_else(|_| text.into()),
            _ => text.into(),
        };
        self.check(&value).map(|()| value)
    }

    /// serde refuses a wrong type too, but does not name the field.
    fn check(&self, value: &Value) -> Result<(), Failure> {
        let expected = match value {
            Value::Null if self.is("null") => return Ok(()),
            _ if self.is("array") && !value.is_array() => "a list",
            _ if self.is("boolean") && !value.is_boolean() => "true or false",
            _ if self.is("integer") && !value.is_u64() => "a whole number",
            _ if self.is("string") && !value.is_string() => "a text",
            _ => return Ok(()),
        };
        Err(bad(format!("`{}` must be {expected}", self.name)))
    }
}

/// This is the reverse of `Fields::request`. It leaves out what is empty or false.
pub fn query_of(request: &Value) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    for (name, value) in request.as_object().into_iter().flatten() {
        for item in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
            match item {
                Value::Null | Value::Bool(false) => {}
                Value::String(text) => _ = query.append_pair(name, text),
                other => _ = query.append_pair(name, &other.to_string()),
            }
        }
    }
    query.finish()
}

fn bad(detail: String) -> Failure {
    Cause::BadRequest.because(detail)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::operator::List;

    fn read(body: &str, query: &str) -> Result<Value, String> {
        let parameters: Vec<_> = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        Fields::of(&Schema::of::<List>()).request(body.as_bytes(), &parameters).map_err(|failure| failure.detail)
    }

    #[test]
    fn a_query_reads_back_as_the_request_that_it_was_made_of() {
        let request =
            json!({"names": ["a&b=c", "7", "é +"], "pool": "true", "where": ["a="], "armed": true, "limit": 5});
        assert_eq!(read("", &query_of(&request)), Ok(request.clone()));
        assert_eq!(read(&format!("\u{feff}{request}\r\n"), ""), Ok(request));
    }

    #[test]
    fn a_slip_is_refused_by_its_name() {
        for (body, query, words) in [
            ("", "poool=a", "did you mean `pool`"),
            (r#"{"name": ["w1"]}"#, "", "did you mean `names`"),
            (r#"{"names": "w1"}"#, "", "`names` must be a list"),
            ("", "armed=perhaps", "`armed` must be true or false"),
            ("", "limit=-1", "`limit` must be a whole number"),
            (r#"{"pool": "a"}"#, "pool=b", "`pool` is given twice"),
            ("[]", "", "not a JSON object"),
        ] {
            let detail = read(body, query).unwrap_err();
            assert!(detail.contains(words), "{detail}");
        }
    }
}
