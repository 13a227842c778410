//! CEL selectors, evaluated once for all the devices that agree in what an expression reads.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use cel_language::{Absence, Arena, Environment, Field, Program, Quantity, Semver, Shape, Type, Value, Variables};
use rustc_hash::FxHashMap;

use crate::amount::Amount;
use crate::api::Attribute;
use crate::slices::Device;

/// The first word of the key under which an expression's program is derived.
pub const DERIVED_KEY: &str = "selector";

/// The first byte of a derived value. A selector that does not compile is its claim's error, and not the plugin's.
const PROGRAM: u8 = 0;
const COMPILE_ERROR: u8 = 1;

const fn by_domain(name: &'static str, value: &'static Type<'static>) -> Field<'static> {
    Field { name, ty: Type::Map(&Type::String, value), absence: Absence::Never }
}

static DEVICE: Shape = Shape {
    name: "device",
    fields: &[
        Field { name: "driver", ty: Type::String, absence: Absence::Never },
        Field { name: "allowMultipleAllocations", ty: Type::Bool, absence: Absence::Never },
        by_domain("attributes", &Type::Map(&Type::String, &Type::Dyn)),
        by_domain("capacity", &Type::Map(&Type::String, &Type::Quantity)),
    ],
    closed: true,
};

pub fn compile(expression: &str) -> Vec<u8> {
    let variables = [("device", Type::Object(&DEVICE))];
    let environment = Environment { variables: &variables, ..Environment::default() };
    match Program::compile(expression, &environment, &[Type::Bool], &Arena::new()) {
        Ok(program) => [vec![PROGRAM], program.to_bytes()].concat(),
        Err(error) => [vec![COMPILE_ERROR], error.to_string().into_bytes()].concat(),
    }
}

/// Whether a device matches, or the error in kube-scheduler's words.
pub type Match = Result<bool, Rc<str>>;

pub struct Selector {
    pub expression: String,
    program: OnceCell<Result<Program<'static>, Rc<str>>>,
    memo: RefCell<Memo>,
}

/// The properties that evaluations have read so far, and the results by the values of those properties.
#[derive(Default)]
struct Memo {
    reads: Vec<Property>,
    results: FxHashMap<Vec<PropertyValue>, Match>,
    scratch: Arena,
}

#[derive(PartialEq)]
enum Property {
    Driver,
    IsShareable,
    /// The name includes its domain, here and in `Capacity`.
    Attribute(String),
    Capacity(String),
}

#[derive(PartialEq, Eq, Hash)]
enum PropertyValue {
    Driver(String),
    IsShareable(bool),
    Attribute(Option<Rc<Attribute>>),
    Capacity(Option<Amount>),
}

impl Property {
    fn of(&self, device: Device) -> PropertyValue {
        match self {
            Self::Driver => PropertyValue::Driver(device.slice.driver().to_owned()),
            Self::IsShareable => PropertyValue::IsShareable(device.is_shareable()),
            Self::Attribute(name) => PropertyValue::Attribute(device.attribute(name)),
            Self::Capacity(name) => PropertyValue::Capacity(
                device.keys_for(name).find_map(|key| device.capacity().get(key)).map(|found| found.value),
            ),
        }
    }
}

impl Selector {
    pub fn new(expression: String) -> Self {
        Self { expression, program: OnceCell::new(), memo: RefCell::default() }
    }

    pub fn matches(&self, device: Device) -> Match {
        let program = self.program.get_or_init(|| load(&self.expression)).as_ref().map_err(Rc::clone)?;
        let Memo { reads, results, scratch } = &mut *self.memo.borrow_mut();
        let values = |reads: &[Property]| Vec::from_iter(reads.iter().map(|read| read.of(device)));
        if let Some(known) = results.get(&values(reads)) {
            return known.clone();
        }
        scratch.reset();
        let known_reads = reads.len();
        let mut reader = Reader { device, arena: scratch, reads, has_read_whole_map: false };
        let result = match program.evaluate(&mut reader, scratch) {
            Ok(Value::Bool(matches)) => Ok(matches),
            Ok(other) => Err(format!("CEL runtime error: CEL result {other} could not be converted to bool").into()),
            Err(error) => Err(match error.missing_key_name() {
                Some(key) => format!("CEL runtime error: no such key: {key}").into(),
                None => format!("CEL runtime error: {error}").into(),
            }),
        };
        let may_be_kept = !reader.has_read_whole_map;
        if reads.len() > known_reads {
            results.clear();
        }
        if may_be_kept {
            results.insert(values(reads), result.clone());
        }
        result
    }
}

/// Loads a selector's compiled program. Leaking its bytes is harmless, since the instance ends with the call.
fn load(expression: &str) -> Result<Program<'static>, Rc<str>> {
    let error = |why: &dyn std::fmt::Display| Rc::from(format!("CEL compile error: {why}"));
    if expression.len() > cel_language::MAX_SOURCE_BYTES {
        return Err(error(&"the expression is longer than 10 KiB"));
    }
    match &*wasched_sdk::derived(&[DERIVED_KEY, expression].join(" ")).leak() {
        [PROGRAM, bytes @ ..] => Program::from_bytes(bytes, Box::leak(Box::default())).map_err(|why| error(&why)),
        other => Err(error(&String::from_utf8_lossy(&other[1..]))),
    }
}

struct Reader<'r, 'd, 'a> {
    device: Device<'d>,
    arena: &'a Arena,
    reads: &'r mut Vec<Property>,
    has_read_whole_map: bool,
}

impl<'a> Variables<'a> for Reader<'_, '_, 'a> {
    fn read(&mut self, _variable: usize, path: &'a [&'a str]) -> Result<Option<Value<'a>>, String> {
        match *path {
            [] => {
                let mut fields = Vec::new();
                for field in DEVICE.fields {
                    let value = self.read(0, std::slice::from_ref(&field.name))?;
                    fields.extend(value.map(|value| (Value::String(field.name), value)));
                }
                Ok(Some(Value::map(&fields, self.arena)))
            }
            ["driver"] => self.property(Property::Driver),
            ["allowMultipleAllocations"] => self.property(Property::IsShareable),
            ["attributes", domain, name] => self.property(Property::Attribute([domain, name].join("/"))),
            ["capacity", domain, name] => self.property(Property::Capacity([domain, name].join("/"))),
            [field @ ("attributes" | "capacity")] => {
                let domains = self.by_domain(field)?.into_iter();
                let domains =
                    domains.map(|(domain, entries)| (Value::String(domain), Value::map(&entries, self.arena)));
                Ok(Some(Value::map(&Vec::from_iter(domains), self.arena)))
            }
            // A domain that the device does not have is an empty map, and not an error.
            [field @ ("attributes" | "capacity"), domain] => {
                Ok(Some(Value::map(&self.by_domain(field)?.remove(domain).unwrap_or_default(), self.arena)))
            }
            _ => Ok(None),
        }
    }

    fn contains(&mut self, variable: usize, path: &'a [&'a str]) -> Result<bool, String> {
        match *path {
            [field @ ("attributes" | "capacity"), domain] => Ok(self.by_domain(field)?.contains_key(domain)),
            _ => Ok(self.read(variable, path)?.is_some()),
        }
    }
}

type Entries<'a> = Vec<(Value<'a>, Value<'a>)>;

impl<'a> Reader<'_, '_, 'a> {
    fn property(&mut self, read: Property) -> Result<Option<Value<'a>>, String> {
        let property = read.of(self.device);
        if !self.reads.contains(&read) {
            self.reads.push(read);
        }
        match property {
            PropertyValue::Driver(driver) => Ok(Some(Value::String(self.arena.alloc_str(&driver)))),
            PropertyValue::IsShareable(is_shareable) => Ok(Some(Value::Bool(is_shareable))),
            PropertyValue::Attribute(attribute) => attribute.map(|attribute| self.attribute(&attribute)).transpose(),
            PropertyValue::Capacity(amount) => Ok(amount.map(|amount| self.quantity(amount))),
        }
    }

    fn by_domain(&mut self, field: &str) -> Result<BTreeMap<&'a str, Entries<'a>>, String> {
        self.has_read_whole_map = true;
        let mut domains = BTreeMap::<_, Entries>::new();
        let mut add = |key: &str, value| {
            let (domain, name) = key.split_once('/').unwrap_or((self.device.slice.driver(), key));
            let entry = (Value::String(self.arena.alloc_str(name)), value);
            domains.entry(&*self.arena.alloc_str(domain)).or_default().push(entry);
        };
        if field == "capacity" {
            self.device.capacity().iter().for_each(|(key, capacity)| add(key, self.quantity(capacity.value)));
        } else {
            for (key, attribute) in &self.device.attributes() {
                add(key, self.attribute(attribute)?);
            }
        }
        Ok(domains)
    }

    fn attribute(&self, attribute: &Attribute) -> Result<Value<'a>, String> {
        match attribute {
            Attribute { int: Some(number), .. } => Ok(Value::Int(*number)),
            Attribute { bool: Some(truth), .. } => Ok(Value::Bool(*truth)),
            Attribute { string: Some(text), .. } => Ok(Value::String(self.arena.alloc_str(text))),
            Attribute { version: Some(text), .. } => {
                let version = Semver::parse(self.arena.alloc_str(text));
                Ok(Value::Semver(self.arena.alloc(version.ok_or_else(|| format!("{text:?} is not a version"))?)))
            }
            _ => Err("unsupported attribute value".to_owned()),
        }
    }

    fn quantity(&self, amount: Amount) -> Value<'a> {
        Value::Quantity(self.arena.alloc(Quantity::from_billionths(amount.0)))
    }
}
