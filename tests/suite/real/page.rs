//! A fleet's page in Chromium, used by keyboard.

mod browser;

use self::browser::Browser;
use crate::machines::page::{Lab, names};
use crate::machines::site::mac;
use crate::support::{assert_has, wait_until};

const NAMES: &str = "tbody .name";
const NAMES_LINKS: &str = "tbody .name a";

#[track_caller]
fn lists(browser: &mut Browser, names: &[&str]) {
    wait_until(&format!("the rows {names:?}"), || browser.texts(NAMES) == names);
}

#[track_caller]
fn fits(browser: &mut Browser) {
    assert_eq!(browser.ask("document.documentElement.scrollWidth <= innerWidth"), true);
    assert_eq!(browser.complaints, [""; 0]);
}

#[test]
#[ignore = "needs chromium"]
fn updates_disturb_nothing_that_is_in_use() {
    let Lab { site: _site, server } = Lab::new();
    let mut browser = Browser::with_width(400);
    browser.open(&server.admin.url("/?refresh=1&sort=state"));
    browser.tab_to("#legend summary");
    browser.press("Enter");
    browser.tab_to("#pools .scrolls");
    browser.ask("document.querySelector('#pools .scrolls').scrollLeft = 60");
    browser.tab_to("select");
    browser.type_text("m");
    browser.press("/");
    browser.type_text("w1 ");
    browser.press("ArrowLeft");
    browser.wait_until("location.search.includes('q=w1')");

    // Each failure shows only through an update, and a letter is typed between one and the next.
    for (count, letter) in [(1, "a"), (2, "b"), (3, "c")] {
        server.report(&server.boot(10 + count), "result=failed&detail=w1abc.service");
        wait_until("an update", || browser.texts(".tile.failed b") == [count.to_string()]);
        browser.type_text(letter);
    }
    lists(&mut browser, &["w11", "w12", "w13"]);
    let field = "(({id, value, selectionStart}) => `${id} [${value}] ${selectionStart}`)(document.activeElement)";
    assert_eq!(browser.ask(field), "search [w1abc ] 5");
    assert_eq!(browser.ask("document.querySelector('select').value"), "metal");
    assert_eq!(browser.ask("document.querySelector('#legend').open"), true);
    assert_eq!(browser.ask("document.querySelector('#pools .scrolls').scrollLeft"), 60);

    fits(&mut browser);
}

#[test]
#[ignore = "needs chromium"]
fn a_row_that_moves_keeps_the_focus_and_a_server_that_has_gone_is_noticed() {
    let Lab { site: _site, server } = Lab::new();
    let mut browser = Browser::with_width(1400);
    browser.open(&server.admin.url("/?refresh=1&sort=since&q=w1"));
    browser.tab_to("[data-key=w13] a");
    browser.ask("getSelection().selectAllChildren(document.querySelector('[data-key=w13] .mac code'))");
    for (number, first) in [(13, "w13"), (15, "w15")] {
        server.boot(number);
        wait_until("an update", || browser.texts(NAMES)[0] == first);
        assert_eq!(browser.ask("`${document.activeElement.innerText} ${getSelection()}`"), format!("w13 {}", mac(13)));
    }
    let updated = browser.texts(NAMES);
    assert_eq!(updated, names(&server, "sort=since&q=w1"));

    drop(server);
    wait_until("the notice", || browser.texts("#unanswered").len() == 1);
    assert_eq!((browser.texts("#verdict").len(), browser.texts(NAMES)), (0, updated));
    fits(&mut browser);
}

#[test]
#[ignore = "needs chromium"]
fn every_job_can_be_done_by_keyboard_at_400_px() {
    let Lab { site, server } = Lab::new();
    let mut browser = Browser::with_width(400);
    browser.open(&server.admin.url("/?refresh=off"));
    fits(&mut browser);

    browser.tab_to("#search");
    browser.type_text("5254.0000.0003");
    lists(&mut browser, &["w3"]);
    browser.follow("form a");
    browser.tab_to("select");
    browser.press("ArrowDown");
    lists(&mut browser, &[&Lab::long_name()]);
    assert_eq!(
        browser.ask("(name => name.scrollWidth <= name.clientWidth)(document.querySelector('tbody .name'))"),
        true
    );
    fits(&mut browser);
    browser.follow("form a");

    browser.follow(".tile.armed");
    lists(&mut browser, &["w4"]);
    assert_eq!(browser.texts("td.disk"), ["/dev/sda"]);
    browser.follow(NAMES_LINKS);
    assert_eq!(copied(&mut browser), "machine-config-server machines cancel DIR w4");
    browser.follow("#back");
    browser.follow(".tile.armed");
    browser.follow(".tile.outdated");
    lists(&mut browser, &["w2", "w3"]);
    browser.follow("a[href*='sort=state']");
    lists(&mut browser, &["w3", "w2"]);
    browser.tab_to("#legend summary");
    browser.press("Enter");
    assert_has(&browser.texts("#legend dl")[0], &["overdue", "did not come in time"]);
    browser.tab_to("#boots summary");
    browser.press("Enter");
    assert_has(&browser.texts("#boots details[open]")[0], &["add a row"]);
    fits(&mut browser);
    browser.follow(NAMES_LINKS);
    assert_has(&browser.texts("#machine")[0], &["file /etc/motd has changed", Lab::LAST_UNIT]);
    fits(&mut browser);

    browser.open(&server.admin.url("/?refresh=off"));
    browser.follow(".tile.discovered");
    browser.follow(NAMES_LINKS);
    let row = copied(&mut browser).replace("<name>", "new").replace("<pool>", "live").replace("<ip>", "192.0.2.99");
    fits(&mut browser);
    site.files.write(
        "fleet/hosts.csv",
        site.files.read("fleet/hosts.csv") + &row.replace("<rack>", "r9").replace("<owner>", ""),
    );
    server.reaches("new", "expected");
}

/// Presses the first button that copies, and returns what is on the clipboard then.
fn copied(browser: &mut Browser) -> String {
    browser.tab_to("[data-copy]");
    browser.press("Enter");
    browser.wait_until("document.activeElement.innerText == 'Copied'");
    browser.ask("navigator.clipboard.readText()").as_str().unwrap().to_owned()
}

#[test]
#[ignore = "needs chromium"]
fn without_its_script_the_page_works_and_at_any_width_it_can_be_read() {
    let Lab { site: _site, server } = Lab::new();
    let mut browser = Browser::with_width(400);
    browser.turn_scripts_off();
    browser.open(&server.admin.url("/"));
    for width in [1400, 1100, 900, 720, 400] {
        browser.resize(width);
        fits(&mut browser);
        for cell in ["[data-key=w3] .detail", "#boots td:last-child"] {
            let pixels = browser.ask(&format!("document.querySelector('{cell}').clientWidth"));
            assert!(pixels.as_u64() >= Some(190), "{cell} has {pixels} px of {width}");
        }
    }
    browser.tab_to("#search");
    browser.type_text("discovered");
    browser.follow("form button");
    browser.follow(NAMES_LINKS);
    browser.tab_to("textarea");
    assert_has(browser.ask("document.activeElement.value").as_str().unwrap(), &[&mac(99)]);
    assert!(browser.texts("[data-copy]").is_empty());
}
