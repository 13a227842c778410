//! Draws charts as inline SVG. Series `i` takes its colour from the CSS class `s{i}`.

use super::escape::escape;

/// Charts scale with their column; this is the width at which text has its nominal size.
const WIDTH: f64 = 520.0;

/// A labelled group of bars, one for each series.
pub struct Group {
    pub label: String,
    /// Each bar's value, and the text beside it.
    pub bars: Vec<(f64, String)>,
}

fn svg(title: &str, height: f64, body: &str) -> String {
    format!(r#"<svg viewBox="0 0 {WIDTH} {height}" role="img" aria-label="{}">{body}</svg>"#, escape(title))
}

fn shortened(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// Draws horizontal bars. A bar whose value is `full` fills its track.
pub fn bars(title: &str, groups: &[Group], full: f64) -> String {
    /// A generous width for one character.
    const CHARACTER: f64 = 7.5;
    const LINE: f64 = 16.0;

    let widest = |texts: &mut dyn Iterator<Item = &String>| {
        CHARACTER * texts.map(|text| text.chars().count()).max().unwrap_or_default() as f64 + 18.0
    };
    let labels = widest(&mut groups.iter().map(|group| &group.label));
    let values = widest(&mut groups.iter().flat_map(|group| &group.bars).map(|(_, text)| text));
    // Labels stand beside their bars if that leaves the bars room, and otherwise above them.
    let (left, above) = if labels + values < 0.65 * WIDTH { (labels, 0.0) } else { (0.0, LINE + 2.0) };
    let track = WIDTH - left - values;

    let mut body = String::new();
    let mut y = 0.0;
    for Group { label, bars } in groups {
        let short = escape(&shortened(label, 70));
        let whole = escape(label);
        body += &format!(r#"<text y="{}">{short}<title>{whole}</title></text>"#, y + 12.0);
        y += above;
        for (series, (value, text)) in bars.iter().enumerate() {
            let length = if full > 0.0 { track * (value / full).clamp(0.0, 1.0) } else { 0.0 };
            for (class, width) in [("track".to_owned(), track), (format!("s{series}"), length)] {
                let top = y + 2.0;
                body +=
                    &format!(r#"<rect class="{class}" x="{left}" y="{top}" width="{width:.1}" height="12" rx="2"/>"#);
            }
            body +=
                &format!(r#"<text class="faint" x="{}" y="{}">{}</text>"#, left + track + 8.0, y + 12.0, escape(text));
            y += LINE;
        }
        y += 7.0;
    }
    svg(title, y, &body)
}

/// Draws a step line for each series, which shows how full every node is, from the fullest to the emptiest.
pub fn profile(title: &str, series: &[Vec<f64>]) -> String {
    const LEFT: f64 = 42.0;
    const TOP: f64 = 8.0;
    const PLOT_WIDTH: f64 = WIDTH - LEFT - 4.0;
    const PLOT_HEIGHT: f64 = 170.0;
    /// More steps than pixels would only make the file larger.
    const MOST_STEPS: usize = 500;

    let y = |share: f64| TOP + PLOT_HEIGHT * (1.0 - share.clamp(0.0, 1.0));
    let mut body = String::new();
    for percent in [0, 25, 50, 75, 100] {
        let y = y(f64::from(percent) / 100.0);
        body += &format!(r#"<path class="grid" d="M{LEFT} {y}h{}"/>"#, PLOT_WIDTH);
        body +=
            &format!(r#"<text class="faint" x="{}" y="{}" text-anchor="end">{percent}%</text>"#, LEFT - 6.0, y + 4.0);
    }
    for (index, shares) in series.iter().enumerate() {
        let mut shares = shares.clone();
        shares.sort_by(|left, right| right.total_cmp(left));
        let steps = shares.len().min(MOST_STEPS);
        let mut path = format!("M{LEFT} {:.1}", y(shares.first().copied().unwrap_or_default()));
        for step in 0..steps {
            let right = LEFT + PLOT_WIDTH * (step + 1) as f64 / steps as f64;
            path += &format!("V{:.1}H{right:.1}", y(shares[step * shares.len() / steps]));
        }
        body += &format!(
            r#"<path class="s{index} area" d="{path}V{}H{LEFT}z"/><path class="s{index} line" d="{path}"/>"#,
            y(0.0)
        );
    }
    let nodes = series.first().map_or(0, Vec::len);
    let below = y(0.0) + 18.0;
    for (x, anchor, text) in
        [(0.0, "start", "fullest"), (0.5, "middle", &format!("{nodes} nodes")), (1.0, "end", "emptiest")]
    {
        body += &format!(
            r#"<text class="faint" x="{}" y="{below}" text-anchor="{anchor}">{text}</text>"#,
            LEFT + x * PLOT_WIDTH
        );
    }
    svg(title, below + 6.0, &body)
}
