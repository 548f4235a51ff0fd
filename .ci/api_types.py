"""Prints the JSON form of drover.v1 as TypeScript, to check the console against."""

import subprocess
from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pb2 import FileDescriptorSet

PLAIN = {Field.TYPE_BOOL: "boolean", Field.TYPE_STRING: "string", Field.TYPE_BYTES: "string"}
PLAIN |= {Field.TYPE_INT64: "string", Field.TYPE_UINT64: "string"}
# JSON leaves out a message that is not set. These always are, as are those of a response.
ALWAYS = {"Agent.info", "Checkpoint.location", "Run.job", "Waiting.job", "Waiting.why"}
# A request may leave anything out, and give a 64-bit integer as a number.
GIVEN = """type Given<T> = T extends object ? { [K in keyof T]?: Given<T[K]> }
  : string extends T ? string | number : T;"""


def name_of(full_name: str) -> str:
    ours = full_name.startswith(".drover.v1.")
    return "_".join(full_name.split(".")[3:]) if ours else "string"


def type_of(field: Any) -> str:
    return name_of(field.type_name) if field.type_name else PLAIN.get(field.type, "number")


def declare(scope: Any, messages: Any, prefix: str = "") -> None:
    for enum in scope.enum_type:
        print(f"type {prefix}{enum.name} =", " | ".join(f'"{each.name}"' for each in enum.value))
    for message in messages:
        name = prefix + message.name
        declare(message, message.nested_type, name + "_")
        maps = {f"{name}_{each.name}" for each in message.nested_type if each.options.map_entry}
        print(f"interface {name} {{")
        for field in message.field:
            kind = type_of(field)
            if field.label == Field.LABEL_REPEATED:
                many = f'Record<string, {kind}["value"]>' if kind in maps else f"{kind}[]"
                print(f"  {field.name}: {many};")
                continue
            always = name.endswith("Response") or f"{name}.{field.name}" in ALWAYS
            absent = field.HasField("oneof_index") or (
                field.type == Field.TYPE_MESSAGE and not always
            )
            print(f"  {field.name}{'?' if absent else ''}: {kind};")
        print("}")


command = "protoc -Iproto --include_imports -o/dev/stdout proto/drover/v1/api.proto"
print("declare namespace v1 {", GIVEN, sep="\n")
for file in FileDescriptorSet.FromString(subprocess.check_output(command.split())).file:
    if file.package == "drover.v1":
        declare(file, file.message_type)
        for service in file.service:
            print("interface Calls {")
            for call in service.method:
                print(f"  {call.name}: [{name_of(call.input_type)}, {name_of(call.output_type)}];")
            print("}")
print("}")
