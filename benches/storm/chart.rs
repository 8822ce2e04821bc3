//! The CPU figures as bars, on a logarithmic scale.

use super::Figure;

const LEFT: f64 = 230.0;
const DECADE: f64 = 150.0;
const ROW: usize = 22;

pub fn draw(figures: &[Figure]) -> String {
    let (place, bottom) = (|ms: f64| LEFT + DECADE * (ms / 0.1).log10().max(0.0), 40 + figures.len() * ROW);
    let mut lines = vec![
        format!(
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="760" height="{}" font-family="sans-serif" font-size="13">"#,
            bottom + 30
        ),
        r#"<rect width="100%" height="100%" fill="white"/>"#.into(),
        r#"<text x="10" y="22" font-weight="bold">Server CPU for one boot, in milliseconds (logarithmic scale)</text>"#
            .into(),
    ];
    for tick in [0.1, 1.0, 10.0, 100.0] {
        let x = place(tick);
        lines.push(format!(r#"<path d="M{x} 36V{bottom}" stroke="gainsboro"/>"#));
        lines.push(format!(r#"<text x="{x}" y="{}" text-anchor="middle" fill="gray">{tick}</text>"#, bottom + 16));
    }
    for (row, (scenario, server, ms)) in figures.iter().enumerate() {
        let (top, baseline, end) = (40 + row * ROW, 53 + row * ROW, place(*ms));
        let colour = if *server == "ours" { "steelblue" } else { "darkgray" };
        lines.extend((*server == "ours").then(|| format!(r#"<text x="10" y="{baseline}">{scenario}</text>"#)));
        lines.push(format!(r#"<text x="{}" y="{baseline}" text-anchor="end">{server}</text>"#, LEFT - 6.0));
        lines.push(format!(r#"<rect x="{LEFT}" y="{top}" width="{:.0}" height="16" fill="{colour}"/>"#, end - LEFT));
        lines.push(format!(r#"<text x="{:.0}" y="{baseline}">{ms:.2}</text>"#, end + 6.0));
    }
    lines.join("\n") + "\n</svg>\n"
}
