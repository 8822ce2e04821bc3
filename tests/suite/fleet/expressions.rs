//! What expressions and filters make of cells, and that none can hang or abort the server.

use serde_json::json;

use super::{Fleet, butane};

/// The cells `gap` and `range` are empty.
fn with_cells(text: &str) -> Fleet {
    let fleet = Fleet::writing(text);
    let vars = json!({"racks": {"r1": "a", "3": "third"}, "net": "10.1.0.0/16"});
    fleet.define(json!({"inventory": "hosts.csv", "vars": vars, "pools": {"worker": {"configs": ["a.tmpl.bu"]}}}));
    let header = "name,serial,pool,small,large,rack,cidr,gap,range";
    fleet.0.write("hosts.csv", format!("{header}\none,s1,worker,3,100,r11,192.0.2.21/24,,\n"));
    fleet
}

/// Checks many expressions in one run, each against its value.
fn assert_values(cases: &[(&str, &str)]) {
    let text: String = cases.iter().map(|(expression, _)| format!("{{{{ {expression} }}}}\n")).collect();
    let fleet = with_cells(&text);
    let output = fleet.file("one", "/etc/out");
    let values: Vec<_> = cases.iter().map(|(expression, _)| *expression).zip(output.lines()).collect();
    assert_eq!(values, cases);
    assert_eq!(fleet.run("validate", &["--strict", "--allow=unread-variable"]).ok(), "ok\n");
}

/// Checks many templates in one run, each against the finding on its line.
fn assert_findings(status: i32, cases: &[(&str, &str)]) {
    let fleet = with_cells("");
    let entry = |(index, (text, _)): (usize, &(&str, &str))| {
        format!("    - {{path: /etc/{index}, contents: {{inline: {}}}}}\n", json!(text))
    };
    fleet.0.write("a.tmpl.bu", butane("/etc/out", "") + &cases.iter().enumerate().map(entry).collect::<String>());
    let said = fleet.run("validate", &[]).exits(status, &[]);
    for (line, (text, saying)) in (8..).zip(cases) {
        let finding = said.split("a.tmpl.bu:").find(|finding| finding.starts_with(&format!("{line}:")));
        assert!(finding.is_some_and(|finding| finding.contains(saying)), "{text:.200} gave {finding:?}");
    }
}

#[test]
fn beside_a_number_a_cell_is_compared_as_one() {
    assert_values(&[
        ("small > 5", "false"),
        ("5 < large", "true"),
        ("small < large", "true"),
        ("1 < small < 5 < large", "true"),
        ("5 < small < large", "false"),
        ("small == 3 and small != 4 and small == '3' and small != '03'", "true"),
        ("small in [2, 3] and small not in [4]", "true"),
        ("hosts | selectattr('large', 'gt', 20) | list | length", "1"),
        ("[small, large] | max", "100"),
        ("large is even", "true"),
        ("racks[small | int]", "third"),
        ("(large | int) * 2", "200"),
        ("'0' * (small | int) ~ 2 * '1' ~ 2 * 3", "000116"),
        ("range(3) | join ~ dict(a=1).a", "0121"),
        ("name[1:] ~ [1, 2, 3][:-1] | join ~ name[::-1]", "ne12eno"),
        ("range | default('none')", "none"),
        ("('x' if false) | indent ~ 'y'", "y"),
    ]);
}

#[test]
fn a_cell_that_would_be_misread_is_an_error_or_draws_a_warning() {
    assert_findings(1, &[("{{ large * 2 }}", "| int"), ("{{ large + 1 }}", "| int"), ("{{ rack > 5 }}", "no number")]);
    assert_findings(
        0,
        &[
            ("{{ small + large }}", "joins these as texts"),
            ("{{ [small, large] | sort | join }}", "ordered as texts"),
            ("{% for disk in rack %}{{ disk }}{% endfor %}", "| split"),
        ],
    );
}

#[test]
fn an_empty_cell_passes_through_no_filter() {
    let filters = "abs attr('a') b64decode b64encode batch(2) bool capitalize chain([]) cidrhost(1) count dictsort e \
        escape first float format groupby('a') indent int ipaddr('address') items join last length lines list lower \
        map('upper') max min pprint regex_replace('a') reject replace('a','b') reverse round safe select slice(2) sort \
        split string sum title tojson trim unique upper urlencode zip([])";
    let others = [
        "hosts | selectattr('name', 'eq', gap) | list",
        "name | replace('o', gap)",
        "[name] | join(gap)",
        "'%s' | format(gap)",
        "name | indent(width=gap)",
        "gap is eq('a')",
        "name is startingwith(gap)",
        "[gap] | pprint",
        "{'a': gap} | urlencode",
        "[gap] ~ ''",
    ];
    let expressions = filters.split(' ').map(|filter| format!("gap | {filter}")).chain(others.map(String::from));
    let texts: Vec<_> = expressions.map(|expression| format!("{{{{ {expression} }}}}")).collect();
    let mut cases: Vec<_> = texts.iter().map(|text| (&**text, "`gap` is undefined")).collect();
    cases.extend([
        ("{{ hosts | map(attribute='gap') | map('urlencode') | join }}", "is undefined"),
        ("{{ hosts | sort(attribute='gap') | length }}", "is undefined"),
        ("{{ [] | first | upper }}", "a value here is undefined"),
        ("{{ range }}", "`range` is undefined"),
        ("{{ racks[rack] }}", "the key `r11` is undefined\n       = hint: did you mean `r1`?"),
        ("{{ racks[rack] | default('') }} {{ typo }}", "`typo` is undefined"),
        ("{{ secret('k') }} {{ hosts[0].typo }}", "typo` is undefined"),
        ("{{ (secret('k') | b64decode | split(':'))[1] | int + 1 }} {{ name | int }}", "invalid operation"),
    ]);
    assert_findings(1, &cases);
}

#[test]
fn the_filters_of_ansible_and_terraform_give_their_values() {
    assert_values(&[
        ("'é: x' | b64encode", "w6k6IHg="),
        ("'w6k6\\nIHg=' | b64decode", "é: x"),
        (r"rack | regex_replace('^r(\d+)$', 'rack-\1$')", "rack-11$"),
        (r"rack | regex_replace('(?P<n>\\d)', '\\g<n>\\1.', count=1)", "r11.1"),
        (r"'A a ba' | regex_replace('\ba', ignorecase=true) | trim", "ba"),
        ("cidr | ipaddr('address')", "192.0.2.21"),
        ("cidr | ipaddr('prefix') + 1", "25"),
        ("cidr | ipaddr('netmask')", "255.255.255.0"),
        ("cidr | ipaddr('network')", "192.0.2.0"),
        ("'10.0.0.9/255.255.0.0' | ipaddr('subnet')", "10.0.0.0/16"),
        ("'2001:DB8::5' | ipaddr('address')", "2001:db8::5"),
        ("cidrhost(net, 258)", "10.1.1.2"),
        ("cidrhost(cidr, small)", "192.0.2.3"),
        ("cidr | cidrhost(-2)", "192.0.2.254"),
        ("cidrhost('fd00::/64', 17)", "fd00::11"),
        ("(cidr | split('/'))[1] ~ ' a  b ' | split | join('+')", "24a+b"),
    ]);
    assert_findings(
        1,
        &[
            ("{{ '192.0.2.1' | ipaddr('prefix') }}", "no address with a prefix"),
            ("{{ cidr | ipaddr('mask') }}", "takes address"),
            ("{{ cidrhost(cidr, 256) }}", "has no host 256"),
            ("{{ cidrhost(cidr, -257) }}", "has no host -257"),
            ("{{ rack | b64decode }}", "not base64"),
            ("{{ '/w==' | b64decode }}", "no text"),
            ("{{ rack | regex_replace('(') }}", "the pattern cannot be used"),
            (r"{{ rack | regex_replace('r', '\2') }}", "a group that the pattern lacks"),
        ],
    );
}

#[test]
fn what_is_too_deep_is_refused_and_what_is_only_long_is_not() {
    let chain = |start: &str, link: &str, count: usize| format!("{{{{ {start}{} }}}}", link.repeat(count));
    let branches = |count: usize| format!("{{% if false %}}{}{{% endif %}}", "{% elif false %}".repeat(count));
    let mut deep = [" ~ name", " | upper", ".a", "[0]", " or name", " if name", " is string", "()"]
        .map(|link| chain("name", link, 10_000))
        .to_vec();
    deep.extend(["-", "not ", "(", "name if name else "].map(|prefix| format!("{{{{ {}1 }}}}", prefix.repeat(10_000))));
    deep.push(format!("{{{{ {}name{} }}}}", "(".repeat(40), format!("{})", " ~ name".repeat(400)).repeat(40)));
    deep.extend([format!("{{% set {}a = 1 %}}", "(".repeat(10_000)), branches(10_000)]);
    assert_findings(1, &deep.iter().map(|text| (&**text, "past the limit")).collect::<Vec<_>>());

    let recursion = "{% macro f(n) %}{{ f(n - 1) if n else name }}{% endmacro %}{{ f(70) }}";
    let list = format!("{{{{ [{}] | length }}}}", "name ~ name, ".repeat(2000));
    let fleet = with_cells(&[&chain("''", " ~ ''", 490), &branches(4900), recursion, &list].concat());
    let config = fleet.serve(&[]).http.get("/config?serial=s1", &[]).json();
    assert_eq!(crate::support::objects::contents(&config, "/etc/out").unwrap(), "one2000");
}

#[test]
fn no_value_outgrows_the_limits() {
    let grown = |step: &str, count: usize| {
        let steps = format!("{{% set a = {step} %}}").repeat(count);
        format!("{{% set a = [name * 20000] %}}{steps}{{{{ a == a | list }}}}")
    };
    let repeated = |work: &str| {
        let lists = "{% set s = name * 90000 %}{% set a = [[s] * 20] %}{% set b = [[s ~ ''] * 20] %}";
        format!("{lists}{{% for i in range(99999) %}}{{% set x = {work} %}}{{% endfor %}}")
    };
    let growths =
        ["[a, a]", "a + a", "(a, a)", "{1: a, 2: a}", "dict(x=a, y=a)", "a | chain(a)", "a | zip(a)", "a * 2"];
    let mut texts = growths.map(|step| grown(step, 40)).to_vec();
    texts.extend(["[a]", "a | batch(1)"].map(|step| grown(step, 200)));
    texts.extend(
        ["a == b", "a < b", "a[0] in b", "[a, b] | sort", "{a: 1}[b]", "loop.changed(a)", "s[1:2]"].map(repeated),
    );
    texts.extend(
        [
            "{{ [name * 999] * 99999999 }}",
            "{{ ['a' * 999] * 99999999 == ['a' * 999] * 99999999 }}",
            "{{ name | indent(99999999999, true) }}",
            "{{ ('a' * 999999) | trim('b' * 999999 ~ 'a') }}",
            "{{ [1] | batch(99999999999, 0) }}",
            "{{ [1] | slice(99999999999) }}",
            "{{ range(99999) | join(name * 999999) }}",
            "{{ (name * 99999) | regex_replace('.*x|o', '') }}",
        ]
        .map(String::from),
    );
    for text in texts {
        with_cells(&text).run("validate", &[]).exits(1, &["a.tmpl.bu:7:", "past the limit", "1 error"]);
    }
    assert_findings(1, &[("{% for a in [1] %}{{ loop.cycle() }}{% endfor %}", "fails"), ("{{ secret }}", "call it")]);
}

#[test]
fn hosts_that_fail_after_long_work_end_the_check_early() {
    // The text stands for a long loop, which would be slow in a build without optimisation.
    let fleet = Fleet::writing("{% set long = name * 2000000 %}{{ typo }}");
    let rows: String = (0..2000).map(|index| format!("h{index},s{index},worker\n")).collect();
    fleet.0.write("hosts.csv", format!("name,serial,pool\n{rows}"));
    let said = fleet.run("validate", &[]).exits(1, &["`typo` is undefined", "not every host was checked", "1 error"]);
    assert!(!said.contains("h100"), "{said}");
}
