//! The values of `format`: which are enforced, and by what pattern.

use crate::text::Types;
use serde_json::{Map, Value};

/// The grammar engine has a pattern of its own for these.
const KNOWN_TO_ENGINE: [&str; 10] =
    ["date", "date-time", "duration", "email", "hostname", "ipv4", "ipv6", "time", "uri", "uuid"];
/// For these it is right. Its others let through a 29 February in any year, or a domain without a dot.
const RIGHT_IN_ENGINE: [&str; 4] = ["duration", "hostname", "ipv4", "ipv6"];
/// Any string has these.
const LABELS: [&str; 3] = ["binary", "password", "unknown"];

/// Leaves the format of `schema` to the grammar engine, if that knows it, and returns a pattern that has to hold besides.
/// Fails with the name of a format that nothing enforces.
pub fn rewrite<'a>(schema: &'a Value, keywords: &mut Map<String, Value>) -> Result<Option<String>, &'a str> {
    let Some(name) = schema["format"].as_str() else { return Ok(None) };
    if !Types::of_schema(schema).includes(Types::STRING) || LABELS.contains(&name) {
        return Ok(None);
    }
    if KNOWN_TO_ENGINE.contains(&name) {
        keywords.insert("format".into(), name.into());
    }
    // zod names each of its checks as a format, beside the pattern that makes it.
    let has_pattern = |schema: &Value| schema["pattern"].is_string();
    let is_spelt_out = has_pattern(schema) || schema["allOf"].as_array().is_some_and(|all| all.iter().any(has_pattern));
    match usual_form(name) {
        Some(_) if RIGHT_IN_ENGINE.contains(&name) => Ok(None),
        Some(form) => Ok(Some(format!("^({form})$"))),
        None if is_spelt_out => Ok(None),
        None => Err(name),
    }
}

/// A pattern for the values of a format that every validator takes.
pub fn usual_form(format: &str) -> Option<String> {
    const DAY: &str = r"(0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31";
    const TIME: &str = r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,9})?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)";
    const CLOCK_SPAN: &str = r"T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S)";
    const OCTET: &str = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)";
    const GROUP: &str = "[0-9a-fA-F]{1,4}";
    const HEX: &str = "[0-9a-fA-F]";
    const LABEL: &str = "[a-zA-Z0-9]([a-zA-Z0-9-]{0,48}[a-zA-Z0-9])?";
    const URL_SAFE: &str = "[A-Za-z0-9_-]";
    let date = format!(r"\d{{4}}-({DAY})|(\d\d(0[48]|[2468][048]|[13579][26])|2000)-02-29");
    let ipv4 = format!(r"{OCTET}(\.{OCTET}){{3}}");
    let ipv6 = format!("{GROUP}(:{GROUP}){{7}}|({GROUP}(:{GROUP}){{0,3}})?::({GROUP}(:{GROUP}){{0,2}})?");
    Some(match format {
        "date" => date,
        "time" => TIME.to_owned(),
        "date-time" => format!("({date})T{TIME}"),
        "duration" => format!(r"P((\d+Y(\d+M(\d+D)?)?|\d+M(\d+D)?|\d+D)({CLOCK_SPAN})?|{CLOCK_SPAN}|\d+W)"),
        "email" | "idn-email" => {
            r"[a-zA-Z0-9_+-]+(\.[a-zA-Z0-9_+-]+)*@([a-zA-Z0-9]+(-[a-zA-Z0-9]+)*\.)+[a-zA-Z]+".to_owned()
        }
        "hostname" | "idn-hostname" => format!(r"{LABEL}(\.{LABEL}){{0,3}}"),
        "ipv4" => ipv4,
        "ipv6" => ipv6,
        "ipvanyaddress" => format!("{ipv4}|{ipv6}"),
        "uri" => r"[a-z][a-z0-9+.-]*:([a-zA-Z0-9_.~:/?@!$&'()*+,;=-]|%[0-9a-fA-F]{2})+(#[a-zA-Z0-9_.~/-]*)?".to_owned(),
        "uuid" => r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}".to_owned(),
        "uuid1" | "uuid3" | "uuid4" | "uuid5" | "uuid6" | "uuid7" | "uuid8" => {
            format!("{HEX}{{8}}-{HEX}{{4}}-{}{HEX}{{3}}-[89abAB]{HEX}{{3}}-{HEX}{{12}}", &format["uuid".len()..])
        }
        "base64" | "byte" => "([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?".to_owned(),
        // A token's header and claims are JSON objects, whose first bytes these letters spell.
        "jwt" => format!(r"eyJ{URL_SAFE}+\.eyJ{URL_SAFE}+\.{URL_SAFE}*"),
        _ => return None,
    })
}
