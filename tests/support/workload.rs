//! Configs of the size and shape of a stock OpenShift worker's. The sizes are measured; the text is made up.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

const FILE_SIZES: [usize; 45] = [
    0, 0, 0, 17, 31, 36, 44, 45, 50, 52, 53, 74, 83, 84, 86, 95, 99, 100, 124, 132, 153, 174, 256, 256, 273, 401, 404,
    416, 557, 572, 588, 765, 941, 1198, 1340, 1870, 2642, 2951, 3193, 3283, 3331, 5453, 5733, 5921, 43690,
];
const UNIT_SIZES: [usize; 26] = [
    120, 120, 120, 120, 120, 120, 120, 120, 120, 120, 182, 272, 316, 326, 375, 444, 521, 569, 717, 772, 867, 954, 1274,
    1505, 1690, 1846,
];
const LINES: [&str; 4] =
    ["# @ @ @ @", "  @=\"$(@ --@ \"${@}\")\"", "  if [ -n \"$@\" ]; then @ @; fi # @", "    @ @ /etc/@/@"];
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'(').remove(b')');

/// `scale` repeats the files and units. Each `seed` gives other text.
pub fn stock_config(scale: usize, seed: u64) -> Value {
    let mut writer = Writer::new(seed);
    let files = FILE_SIZES.repeat(scale).into_iter().enumerate().map(|(index, size)| {
        let source = format!("data:,{}", utf8_percent_encode(&writer.text(size, &LINES), ESCAPED));
        json!({"path": format!("/etc/workload/{index}.conf"), "mode": 420, "overwrite": true, "contents": {"source": source}})
    });
    let files: Vec<_> = files.collect();
    let units = UNIT_SIZES.repeat(scale).into_iter().enumerate().map(|(index, size)| {
        let notes = writer.text(size, &LINES[..1]);
        let contents = format!("[Service]\nExecStart=/bin/true\n{notes}\n[Install]\nWantedBy=multi-user.target\n");
        json!({"name": format!("workload-{index}.service"), "enabled": true, "contents": contents})
    });
    json!({"ignition": {"version": "3.5.0"}, "storage": {"files": files}, "systemd": {"units": units.collect::<Vec<_>>()}})
}

struct Writer {
    random: fastrand::Rng,
    words: Vec<String>,
}

impl Writer {
    fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut word = || (0..random.usize(2..=8)).map(|_| char::from(b"etaoinshrdlucm"[random.usize(..14)])).collect();
        Self { words: (0..400).map(|_| word()).collect(), random }
    }

    /// Words follow Zipf's law, so that the text compresses as scripts do.
    fn text(&mut self, size: usize, lines: &[&str]) -> String {
        let mut text = String::new();
        while text.len() < size {
            for letter in lines[self.random.usize(..lines.len())].chars().chain(['\n']) {
                match letter {
                    '@' => text += &self.words[(400_f64.powf(self.random.f64()) as usize - 1).min(399)],
                    _ => text.push(letter),
                }
            }
        }
        text[..size].into()
    }
}
