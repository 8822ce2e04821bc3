//! The filters that MiniJinja lacks. They take the arguments that Ansible's and Terraform's of the same names do.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use base64::prelude::{BASE64_STANDARD, Engine};
use ipnet::IpNet;
use minijinja::value::Kwargs;
use minijinja::{Environment, Error, State, Value, functions};
use regex_lite::{Captures, Regex, RegexBuilder};

use super::comparisons::number_in;
use super::invalid;
use crate::document::text::printable;

/// These are functions. As filters, they cannot be mistaken for a variable.
pub const RANGE: &str = "<range>";
pub const DICT: &str = "<dict>";

/// A search takes time for each byte of the text and of the compiled pattern, whose size is only known as a bound.
const PATTERN_SIZES: [usize; 3] = [1 << 10, 8 << 10, 64 << 10];
const BYTE_PAIRS_FOR_A_STEP: u64 = 2048;

pub fn add_to(environment: &mut Environment<'static>) {
    environment.add_filter(RANGE, functions::range);
    environment.add_filter(DICT, functions::dict);
    environment.add_filter("b64encode", |value: String| BASE64_STANDARD.encode(value));
    environment.add_filter("b64decode", b64decode);
    environment.add_filter("regex_replace", regex_replace);
    environment.add_filter("ipaddr", ipaddr);
    environment.add_filter("cidrhost", cidrhost);
}

fn b64decode(text: &str) -> Result<String, Error> {
    let letters: String = text.split_ascii_whitespace().collect();
    let bytes = BASE64_STANDARD.decode(letters).map_err(|_| invalid("this is not base64"))?;
    String::from_utf8(bytes)
        .map_err(|_| invalid("this decodes to bytes that are no text; put it in `source`, after `data:;base64,`"))
}

fn regex_replace(
    state: &State<'_, '_>,
    text: String,
    pattern: &str,
    replacement: Option<String>,
    options: Kwargs,
) -> Result<String, Error> {
    // In a template's string, `\b` has become a backspace.
    let mut builder = RegexBuilder::new(&pattern.replace('\x08', r"\b"));
    builder.case_insensitive(options.get::<Option<bool>>("ignorecase")?.unwrap_or_default());
    builder.multi_line(options.get::<Option<bool>>("multiline")?.unwrap_or_default());
    let count = options.get::<Option<usize>>("count")?.filter(|count| *count > 0).unwrap_or(usize::MAX);
    options.assert_all_used()?;
    let (regex, size) = compile(state, &mut builder, pattern.len())?;
    let replacement = replacement.unwrap_or_default();

    let mut replaced = String::new();
    let mut copied = 0;
    let mut matches = regex.captures_iter(&text).take(count);
    loop {
        // A search may read to the end, even if its match is short.
        state.consume_fuel(((text.len() - copied) * size) as u64 / BYTE_PAIRS_FOR_A_STEP + 1)?;
        let Some(groups) = matches.next() else { break };
        let Some(whole) = groups.get(0) else { break };
        replaced += &text[copied..whole.start()];
        for piece in pieces(&replacement, &groups, &regex)? {
            state.consume_fuel(piece.len() as u64 / 64 + 1)?;
            replaced += piece;
        }
        copied = whole.end();
    }
    Ok(replaced + &text[copied..])
}

fn compile(state: &State<'_, '_>, builder: &mut RegexBuilder, length: usize) -> Result<(Regex, usize), Error> {
    let mut cause = String::new();
    for size in PATTERN_SIZES {
        state.consume_fuel((length + size / 16) as u64)?;
        match builder.size_limit(size).build() {
            Ok(regex) => return Ok((regex, size)),
            Err(error) => cause = error.to_string(),
        }
    }
    Err(invalid(format!("the pattern cannot be used: {cause}")))
}

/// Returns the replacement's text, with the groups that `\1` and `\g<name>` stand for.
fn pieces<'a>(replacement: &'a str, groups: &Captures<'a>, regex: &Regex) -> Result<Vec<&'a str>, Error> {
    // In a template's string, `\1` has become the character of that number.
    let is_escape = |letter: char| matches!(letter, '\\' | '\x01'..='\x07');
    let mut pieces = Vec::new();
    let mut rest = replacement;
    while let Some(start) = rest.find(is_escape) {
        pieces.push(&rest[..start]);
        let escape = rest.as_bytes()[start];
        rest = &rest[start + 1..];
        let digits = rest.bytes().take_while(u8::is_ascii_digit).count();
        let number = if escape != b'\\' {
            Some(usize::from(escape))
        } else if digits > 0 {
            let (number, after) = rest.split_at(digits);
            rest = after;
            number.parse().ok()
        } else if let Some((name, after)) = rest.strip_prefix("g<").and_then(|named| named.split_once('>')) {
            rest = after;
            name.parse().ok().or_else(|| regex.capture_names().position(|known| known == Some(name)))
        } else {
            pieces.push(if rest.starts_with('n') { "\n" } else { "\\" });
            rest = rest.strip_prefix(['\\', 'n']).unwrap_or(rest);
            continue;
        };
        let number = number.filter(|number| *number < groups.len());
        let number = number.ok_or_else(|| invalid("the replacement names a group that the pattern lacks"))?;
        pieces.push(groups.get(number).map_or("", |group| group.as_str()));
    }
    pieces.push(rest);
    Ok(pieces)
}

fn ipaddr(text: &str, part: &str) -> Result<Value, Error> {
    if part == "address"
        && let Ok(address) = text.parse::<IpAddr>()
    {
        return Ok(address.to_string().into());
    }
    let network = network_in(text)?;
    Ok(match part {
        "address" => network.addr().to_string().into(),
        "prefix" => network.prefix_len().into(),
        "netmask" => network.netmask().to_string().into(),
        "network" => network.network().to_string().into(),
        "broadcast" => network.broadcast().to_string().into(),
        "subnet" => network.trunc().to_string().into(),
        _ => return Err(invalid("`ipaddr` takes address, prefix, netmask, network, broadcast or subnet")),
    })
}

/// A negative number counts back from the network's end.
fn cidrhost(text: &str, number: Value) -> Result<String, Error> {
    let network = network_in(text)?;
    let number = Some(number_in(&number).unwrap_or(number)).filter(Value::is_integer);
    let number = i128::try_from(number.ok_or_else(|| invalid("the host's number is no whole number"))?)?;
    let bits = |address| match address {
        IpAddr::V4(address) => u128::from(address.to_bits()),
        IpAddr::V6(address) => address.to_bits(),
    };
    let all = bits(network.network())..=bits(network.broadcast());
    let host =
        if number < 0 { all.end().checked_add_signed(number + 1) } else { all.start().checked_add_signed(number) };
    match (host.filter(|host| all.contains(host)), network) {
        (Some(host), IpNet::V4(_)) => Ok(Ipv4Addr::from_bits(host as u32).to_string()),
        (Some(host), IpNet::V6(_)) => Ok(Ipv6Addr::from_bits(host).to_string()),
        (None, _) => Err(invalid(format!("the network {network} has no host {number}"))),
    }
}

/// Reads `192.0.2.21/24` or `192.0.2.21/255.255.255.0`.
fn network_in(text: &str) -> Result<IpNet, Error> {
    let read = || {
        let (address, mask) = text.split_once('/')?;
        let address = address.parse().ok()?;
        match mask.parse() {
            Ok(prefix) => IpNet::new(address, prefix).ok(),
            Err(_) => IpNet::with_netmask(address, mask.parse().ok()?).ok(),
        }
    };
    read().ok_or_else(|| invalid(format!("`{}` is no address with a prefix, such as 192.0.2.21/24", printable(text))))
}
