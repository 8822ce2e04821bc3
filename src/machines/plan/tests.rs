//! Every case of the decision, as one table.

use super::*;
use crate::machines::testing::{fleet, identities, image};
use crate::machines::{Channel, identify};

const ROWS: &str = "disk,52:54:00:00:00:01,S1,metal,
bare,52:54:00:00:00:02,S2,bare,
live,52:54:00:00:00:03,,live,";

/// A line is the fleet's version and settings, the request, its circumstances, the plan, and words of the reason.
const CASES: &str = "
    v1alpha1 |                   | mac=01                     |            | disk    | disk is not armed
    v1alpha1 |                   | mac=01                     | armed      | install |
    v1alpha1 |                   | mac=01 uuid=u              | armed      | install |
    v1alpha1 |                   | serial=s1                  | armed      | install |
    v1alpha1 |                   | mac=09 serial=S1           | armed      | install |
    v1alpha1 |                   | mac=09 serial=S1 uuid=v    | armed      | disk    | another UUID
    v1alpha1 |                   | mac=01 serial=Default_string | armed    | install |
    v1alpha1 |                   | mac=01 serial=S9           | armed      | disk    | is armed, but
    v1beta1  |                   | mac=01 serial=S9           | armed      | disk    | reports serial=S9
    v1alpha1 |                   | mac=01 serial=S2           | armed      | disk    | both disk and bare
    v1alpha1 |                   | hostname=disk              | armed      | disk    | only a hostname
    v1alpha1 |                   | mac=01                     | armed held | disk    | the hold
    v1alpha1 |                   | mac=01                     | armed no-image | wait | no image
    v1alpha1 |                   | mac=01                     | no-image   | disk    | not armed
    v1alpha1 |                   | mac=01                     | unreadable | disk    | cannot read
    v1alpha1 |                   | mac=02                     |            | live    |
    v1alpha1 |                   | mac=02                     | held       | live    |
    v1alpha1 |                   | mac=02                     | installed  | disk    | live: true
    v1alpha1 |                   | mac=02                     | unreadable | disk    | cannot read
    v1alpha1 |                   | mac=02 serial=S9           |            | live    |
    v1beta1  |                   | mac=02 serial=S9           |            | wait    | a card has moved
    v1beta1  |                   | mac=02 serial=S9           | installed  | disk    | a card has moved
    v1alpha1 |                   | mac=03                     | installed  | live    |
    v1alpha1 |                   | mac=03                     | unreadable | live    |
    v1alpha1 |                   | mac=03                     | no-image   | wait    | no image
    v1alpha1 |                   | mac=03 serial=S2           |            | wait    | both live and bare
    v1alpha1 |                   | mac=03 serial=S1           |            | disk    | both live and disk
    v1alpha1 |                   | mac=09                     |            | wait    | add a row
    v1alpha1 |                   | mac=09 hostname=live       |            | wait    | add a row
    v1alpha1 | strangers: disk   | mac=09                     |            | disk    | has no machine
    v1beta1  |                   | mac=09                     |            | disk    | has no machine
    v1beta1  | strangers: wait   | mac=09                     |            | wait    | add a row
    v1alpha1 |                   | mac=09                     | other-port | disk    | another port of disk
    v1alpha1 | defaultPool: bare | mac=09                     |            | live    |
    v1alpha1 | defaultPool: bare | mac=09                     | needs-row  | wait    | add a row
    v1alpha1 | defaultPool: live | mac=09                     | installed  | disk    | it is installed
    v1alpha1 | defaultPool: live | mac=09                     | other-port | disk    | another port
    v1alpha1 | defaultPool: live | mac=09                     | unreadable | disk    | cannot read
    v1alpha1 | defaultPool: metal | mac=09                    |            | disk    | it has no row
    v1alpha1 | defaultPool: live | mac=09                     | no-smbios  | disk    | cannot tell
    v1alpha1 |                   | mac=09                     | no-smbios  | disk    | cannot tell
    v1alpha1 |                   | mac=01                     | armed no-smbios | install |
    v1alpha1 |                   | mac=03                     | no-smbios  | live    |
    v1alpha1 | defaultPool: live | serial=Not_Specified       |            | wait    | names no machine
    v1beta1  |                   | mac=01                     | inspect    | inspect |
    v1beta1  |                   | mac=01                     | inspect armed | inspect |
    v1beta1  |                   | mac=03                     | inspect    | inspect |
    v1beta1  |                   | mac=01                     | inspect no-image | disk | not armed
    v1beta1  |                   | mac=01                     | inspect held | disk  | not armed
    v1alpha1 |                   | mac=01 serial=S9           | inspect    | disk    | not armed
    v1beta1  | strangers: inspect | mac=09                    |            | inspect |
    v1beta1  | strangers: inspect | mac=09                    | reported   | disk    | has no machine
    v1beta1  | strangers: inspect | mac=09                    | no-image   | disk    | has no machine
    v1beta1  | strangers: inspect | mac=09                    | installed  | disk    | it is installed
    v1beta1  | strangers: inspect | mac=09                    | other-port | disk    | another port
    v1beta1  | strangers: inspect | mac=01                    |            | disk    | not armed
";

#[test]
fn each_machine_gets_its_plan_and_the_true_reason() {
    for line in CASES.lines().filter(|line| !line.is_empty()) {
        let cells: Vec<_> = line.split('|').map(str::trim).collect();
        let [version, settings, named, circumstances, expected, words] = cells[..] else { panic!("{line}") };
        let has = |circumstance| circumstances.split(' ').any(|word| word == circumstance);
        let fleet = fleet(version, settings, ROWS).unwrap();
        let identity =
            identify(&fleet.inventory, &identities(&named.replace("mac=", "mac=52:54:00:00:00:")), Channel::Boot);
        let mut record = Record { aliases: identities("uuid=u"), ..Record::default() };
        if has("armed") {
            record.arm(fleet.inventory.named("disk").unwrap(), &[], Vec::new(), None, 0);
        }
        if has("inspect") {
            record.order_inspection(0);
        }
        record.hardware = has("reported").then_some(1);
        let past = Past { record, is_installed: has("installed"), port_of: has("other-port").then(|| "disk".into()) };
        let image = if has("no-image") { Err(Reason::ImageUnavailable.because("no image")) } else { Ok(image()) };
        let case = Case {
            definition: &fleet.definition,
            inventory: &fleet.inventory,
            request: &BootRequest {
                identity,
                can_be_inspected: image.is_ok(),
                image,
                needs_a_row: has("needs-row"),
                tells_only_its_port: has("no-smbios"),
            },
            past: (!has("unreadable")).then_some(&past),
            hold: has("held").then_some("the hold"),
        };
        let (plan, reason) = match decide(&case) {
            BootPlan::Disk(why) => ("disk", why.detail),
            BootPlan::Wait(why) => ("wait", why.detail),
            BootPlan::Live => ("live", "".into()),
            BootPlan::Install { .. } => ("install", "".into()),
            BootPlan::Inspect => ("inspect", "".into()),
        };
        assert!(plan == expected && reason.contains(words), "{line}\ngave {plan}: {reason}");
    }
}
