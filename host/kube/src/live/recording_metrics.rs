//! Exports the health of the recording as metrics.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use wasched_recording::Health;

#[derive(Debug)]
pub struct RecordingMetrics(pub Arc<Health>);

impl Collector for RecordingMetrics {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        let Health { is_recording, bytes, missed_decisions } = &*self.0;
        let gauges = [
            ("wasched_recording_active", "1 while decisions are being written.", is_recording.load(Relaxed).into()),
            ("wasched_recording_bytes", "The size of the recording's files.", bytes.load(Relaxed)),
        ];
        for (name, help, value) in gauges {
            ConstGauge::<u64>::new(value).encode(encoder.encode_descriptor(name, help, None, MetricType::Gauge)?)?;
        }
        let help = "Decisions that could not be recorded.";
        let counter =
            encoder.encode_descriptor("wasched_recording_missed_decisions", help, None, MetricType::Counter)?;
        ConstCounter::new(missed_decisions.load(Relaxed)).encode(counter)
    }
}
