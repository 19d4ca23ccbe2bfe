//! A chart as an SVG figure.

use anyhow::Result;
use plotters::prelude::*;

use super::series::{Chart, SUCCESS};
use crate::compare::frames_text;

/// Coordinates are whole numbers, so a figure is drawn large to keep its lines smooth.
const SIZE: (u32, u32) = (1400, 840);
const FONT: u32 = 38;
const LEGEND_ROW: u32 = 46;
/// The characters that fit on a row of the legend.
const LEGEND_WIDTH: usize = 60;
/// Okabe and Ito's colours, which colour-blind readers can tell apart.
const COLORS: [(u8, u8, u8); 7] = [
    (80, 80, 80),
    (0, 114, 178),
    (213, 94, 0),
    (0, 158, 115),
    (204, 121, 167),
    (230, 159, 0),
    (86, 180, 233),
];

fn color(place: usize) -> RGBAColor {
    let beyond = || HSLColor((place as f64 * 0.618).fract(), 0.7, 0.3 + 0.1 * (place % 3) as f64).to_rgba();
    COLORS.get(place).map_or_else(beyond, |&(red, green, blue)| RGBAColor(red, green, blue, 1.0))
}

pub fn svg(chart: &Chart) -> Result<String> {
    let legend = chart.lines.iter().flat_map(|line| {
        let label: Vec<char> = format!("{} (n = {})", line.arm, line.runs).chars().collect();
        let rows = label
            .chunks(LEGEND_WIDTH)
            .enumerate()
            .map(|(row, text)| ((row == 0).then_some(line.place), text.iter().collect()));
        rows.collect::<Vec<(Option<usize>, String)>>()
    });
    let legend = legend.collect::<Vec<_>>();
    let mut text = String::new();
    let font = ("sans-serif", FONT);
    let points = || chart.lines.iter().flat_map(|line| &line.points);
    let heights = points().flat_map(|(_, point)| [point.low, point.value, point.high]);
    let (low, high) = heights
        .fold((0.0, f64::from(chart.tag == SUCCESS)), |(low, high), value| (value.min(low), value.max(high)));
    let end = points().map(|point| point.0).fold(1.0, f64::max);
    let high = if high > low { high } else { low + 1.0 };
    let (title, axis) = match chart.head() {
        Some((head, figure)) => (format!("{head} on {}", chart.level), figure.replace("grad_", "gradient ")),
        None if chart.tag == SUCCESS => (chart.level.clone(), "Success on unseen episodes".into()),
        None => (chart.level.clone(), "Return on unseen episodes".into()),
    };
    {
        let root =
            SVGBackend::with_string(&mut text, (SIZE.0, SIZE.1 + LEGEND_ROW * legend.len() as u32 + 10))
                .into_drawing_area();
        root.fill(&WHITE)?;
        let (top, bottom) = root.split_vertically(SIZE.1);
        let mut plot = ChartBuilder::on(&top)
            .caption(title, ("sans-serif", FONT + 4))
            .margin(20)
            .margin_right(50)
            .x_label_area_size(100)
            .y_label_area_size(140)
            .build_cartesian_2d(0.0..end, low..high + 0.02 * (high - low))?;
        plot.configure_mesh()
            .x_desc("Frames")
            .y_desc(axis)
            .x_labels(8)
            .y_labels(7)
            .x_label_formatter(&|&frames| frames_text(frames))
            .label_style(font)
            .max_light_lines(0)
            .bold_line_style(BLACK.mix(0.1))
            .draw()?;
        for line in &chart.lines {
            let lows = line.points.iter().rev().map(|(frames, point)| (*frames, point.low));
            let band: Vec<_> =
                line.points.iter().map(|(frames, point)| (*frames, point.high)).chain(lows).collect();
            plot.draw_series([Polygon::new(band, color(line.place).mix(0.18))])?;
        }
        for line in &chart.lines {
            let values = line.points.iter().map(|(frames, point)| (*frames, point.value));
            let dots = if line.points.len() == 1 { 6 } else { 0 };
            plot.draw_series(
                LineSeries::new(values, color(line.place).filled().stroke_width(4)).point_size(dots),
            )?;
        }
        for (row, (place, label)) in (0..).step_by(LEGEND_ROW as usize).zip(legend) {
            if let Some(place) = place {
                bottom.draw(&PathElement::new(
                    [(160, row + 14), (220, row + 14)],
                    color(place).stroke_width(6),
                ))?;
            }
            bottom.draw(&Text::new(label, (235, row), font))?;
        }
        root.present()?;
    }
    Ok(text)
}
