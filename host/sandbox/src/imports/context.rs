//! The interface `context`.

use wasched_cluster::quantity::Quantity;
use wasmtime::Result;

use super::Interface;

pub fn define(context: &mut Interface) -> Result<()> {
    context.function("args", |call, (): ()| {
        call.spend(call.args.len())?;
        Ok(call.args.to_owned())
    })?;
    context.function("reached", |call, (moment,): (i64,)| Ok(call.view.reached(moment)))?;
    context.function("wants-detail", |call, (): ()| Ok(call.wants_detail))?;
    context.procedure("rows-are-independent", |call, (): ()| {
        call.independent = true;
        Ok(())
    })?;
    context.function("parse-quantity", |call, (text, scale): (String, u8)| {
        call.spend(8 * text.len())?;
        Ok(text.parse::<Quantity>().ok().map(|quantity| quantity.scaled(scale)))
    })?;
    context.procedure("log", |call, (message,): (String,)| {
        call.log.write(message.as_bytes());
        call.log.write(b"\n");
        Ok(())
    })
}
