def del(f): delpaths([path(f)]);
def leaf_paths: paths(scalars);
def toarray: if isarray then . else [.] end;

def tonumber: if isnumber then . else (strings | fromjson? | numbers) // error("cannot parse a \(type) as a number") end;
def toboolean: if isboolean then . elif . == "true" then true elif . == "false" then false
  else error("cannot parse a \(type) as a boolean") end;

def in(object): . as $key | object | has($key);
def inside(whole): . as $part | whole | contains($part);
def index($part): indices($part) | .[0];
def rindex($part): indices($part) | .[-1];
def IN(candidates): . as $value | any(candidates; . == $value);
def IN(source; candidates): any(source | IN(candidates); .);
def INDEX(rows; key): reduce rows as $row ({}; .[$row | key | tostring] = $row);
def INDEX(key): INDEX(.[]; key);
def transpose: . as $rows | [range(map(length) | max // 0) as $column | [$rows[][$column]]];

def join($separator): (map($separator, (if . == null then "" else tostring end)) | .[1:] | add) // "";
def @json: tojson;
def @csv: map(if isstring then "\"" + (. / "\"" | join("\"\"")) + "\"" end) | join(",");
def @tsv: map(if isstring then reduce (["\\", "\\\\"], ["\t", "\\t"], ["\r", "\\r"], ["\n", "\\n"]) as [$from, $to]
  (.; . / $from | join($to)) end) | join("\t");
