"""Tokenisers and chat templates, against Hugging Face's."""

import json
import random
import shutil
import unicodedata

import pytest
import tensorglass
import tokenizers
from tiny_models import WORDS, byte_level_tokenizer, trained
from tokenizers import AddedToken, Regex, decoders, normalizers, processors
from tokenizers import pre_tokenizers as pre
from transformers.utils.chat_template_utils import render_jinja_template

LLAMA3 = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
LLAMA3 += r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
BEHAVIOURS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
# Python 3.11 has Unicode 14, as Debian 12's PCRE2 does.
ASSIGNED = [c for c in map(chr, range(0x1FB00)) if unicodedata.category(c) not in ("Cn", "Cs")]
ODD = [
    *" \t\n\r\x85\xa0\u180e\u2028\u3000\u0301ſ½²٣",
    "  ",
    "'S",
    "'ll",
    "<s>",
    "</s>",
    "<|x|>",
    "[y]",
]


def texts(count):
    rng = random.Random(1)
    pools = [WORDS, WORDS, ODD, ODD, ASSIGNED[:800], ASSIGNED]
    return [
        "".join(rng.choice(rng.choice(pools)) for _ in range(rng.randrange(30)))
        for _ in range(count)
    ]


def byte_level(*before, normalizer=None, **options):
    made = byte_level_tokenizer()
    made.pre_tokenizer = pre.Sequence(
        [*before, pre.ByteLevel(**{"add_prefix_space": False} | options)]
    )
    made.normalizer = normalizer
    return made


def llama3():
    made = byte_level(pre.Split(Regex(LLAMA3), "isolated"), use_regex=False)
    made.model.ignore_merges = True
    made.post_processor = processors.Sequence(
        [
            processors.ByteLevel(),
            processors.TemplateProcessing("<s> $A </s>", special_tokens=[("<s>", 1), ("</s>", 2)]),
        ]
    )
    return made


def sentence_piece(scheme=None, split=False, has_bytes=True):
    made = tokenizers.Tokenizer(tokenizers.models.BPE(unk_token="<unk>", fuse_unk=has_bytes))
    if scheme:
        made.pre_tokenizer = pre.Metaspace(prepend_scheme=scheme, split=split)
    else:
        made.normalizer = normalizers.Sequence(
            [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        )
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    made.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])
    described = json.loads(trained(made).to_str())
    vocabulary = described["model"]["vocab"]
    vocabulary |= {f"<0x{byte:02X}>": len(vocabulary) + byte for byte in range(256 * has_bytes)}
    described["model"]["byte_fallback"] = has_bytes
    return tokenizers.Tokenizer.from_str(json.dumps(described))


FORMS = {
    "gpt2": byte_level,
    "prefix": lambda: byte_level(add_prefix_space=True),
    "digits": lambda: byte_level(pre.Digits(individual_digits=True)),
    "numbers": lambda: byte_level(pre.Digits(), normalizer=normalizers.NFD()),
    "llama3": llama3,
    "qwen": lambda: byte_level(pre.Split(Regex(LLAMA3), "isolated"), normalizer=normalizers.NFC()),
    "llama2": sentence_piece,
    "first": lambda: sentence_piece("first"),
    "always": lambda: sentence_piece("always", split=True, has_bytes=False),
} | {
    f"{how}-{invert}": lambda how=how, invert=invert: byte_level(
        pre.Split(Regex("[at ]"), how, invert), use_regex=False
    )
    for how in BEHAVIOURS
    for invert in (False, True)
}


@pytest.fixture
def folder(llama, tmp_path):
    return shutil.copytree(llama[0], tmp_path / "model")


@pytest.mark.parametrize("form", FORMS)
def test_tokens_and_text_are_those_of_hugging_face(folder, form):
    theirs = FORMS[form]()
    theirs.add_special_tokens([AddedToken("<|x|>", lstrip=True, rstrip=True, normalized=False)])
    theirs.add_tokens([AddedToken("[y]", normalized=form != "llama2")])
    theirs.save(str(folder / "tokenizer.json"))
    ours = tensorglass.LanguageModel(folder)
    for text in texts(3000):
        tokens = theirs.encode(text).ids
        assert ours.encode(text) == tokens, ascii(text)
        assert ours.decode(tokens) == theirs.decode(tokens), ascii(text)


def test_broken_characters_are_replaced_as_hugging_face_does(llama):
    theirs = tokenizers.Tokenizer.from_file(str(llama[0] / "tokenizer.json"))
    ours, rng = tensorglass.LanguageModel(llama[0]), random.Random(1)
    for _ in range(3000):
        tokens = rng.choices(range(260), k=6)
        assert ours.decode(tokens) == theirs.decode(tokens), tokens


MESSAGES = [
    {"role": "system", "content": " Be brief.\u3000\n"},
    {"role": "user", "content": 'It\'s {{ 1 }} "é"?'},
    {"role": "assistant", "content": "<think>a</think> b"},
    {"role": "user", "content": ""},
]
TEMPLATES = [
    "  {% for m in messages %}\n  {% if loop.first %}A{% elif loop.last %} Z\n{% else %}\n"
    "{{ loop.index }}{{ loop.previtem.role }}{% endif %}\n {# note #}\n"
    "{{ m['content'] | trim }} \n{% endfor %}\n",
    "a \n {{- bos_token ~ 1 -}} \n b {%+ if tools is none -%} c {%- endif +%}\n{#- x -#} d",
    "{% set ns = namespace(n=0) %}{% for m in messages[::-1] if m.role != 'user' %}{% set x = 1 %}"
    "{% set ns.n = ns.n + m.content | length %}{% else %}no{% endfor %}{{ ns.n }}"
    "{{ x is defined }}",
    "{{ messages | tojson }}{{ messages[1:3] | tojson(indent=2) }}{{ messages[0] }}"
    "{{ [1, none, true] }}",
    "{{ messages | selectattr('role', 'equalto', 'user') | map(attribute='content') | join('|') }}"
    "{{ (messages | rejectattr('content') | first).role | capitalize }}"
    "{{ missing | default('d') }}",
    "{% macro row(k, v='-') %}[{{ k | upper }}={{ v }}]{% endmacro %}{{ row('a') }}"
    "{% for k, v in messages[2].items() %}{{ row(k, v=v.split('</think>')[-1].lstrip(' ')) }}"
    "{% endfor %}",
    "{{ -7 // 2 }} {{ -7 % 3 }} {{ 1 + 2 * 3 }} {{ 'ab' * 2 }} "
    "{{ 'é' in messages[1].content }} {{ 2 not in [1] }}"
    "{{ (1 == 1) != (2 % 2 == 0) }} {{ 'x' if false }}{{ '' or 'y' }} {{ 'aéb'[1:] }} "
    "{{ {'a': {'b': 1}}.a.b }}",
    "{% for i in range(1, 9, 2) %}{% if i == 3 %}{% continue %}{% endif %}{{ i }}"
    "{% if i >= 5 %}{% break %}"
    "{% endif %}{% endfor %}{% set t %}u{{ eos_token }}{% endset %}"
    "{{ t.replace('/', '\\n\\u00e9') }}"
    "{{ messages[0].get('name', 'n') }}{{ t.startswith(('x', 'u')) }}{{ messages is not string }}",
]


def rendered(folder, template):
    (folder / "chat_template.jinja").write_text(template)
    return tensorglass.LanguageModel(folder).chat_prompt(MESSAGES)


@pytest.mark.parametrize("template", TEMPLATES, ids=range(len(TEMPLATES)))
def test_a_template_renders_as_in_transformers(folder, template):
    (wanted,), _ = render_jinja_template(
        [MESSAGES],
        chat_template=template,
        add_generation_prompt=True,
        bos_token="<s>",
        eos_token="</s>",
    )
    assert rendered(folder, template) == wanted


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ("{{ raise_exception('No system role') }}", "No system role"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "nests"),
        ("{{ 'a' * 2000000000 }}", "limit"),
        (
            "{% set n = namespace(x=1) %}{% for i in range(99) %}{% set n.x = [n.x] %}{% endfor %}",
            "nests",
        ),
        (
            "{% for i in range(9999) %}{% for j in range(99999) %}{% endfor %}{% endfor %}",
            "more work",
        ),
        ("{{ " + "(" * 900 + " }}", "nests"),
        ("{% if 1 %}", "the end"),
        ("{% include 'config.json' %}", "'include'"),
        ("{{ messages | batch(2) }}", "'batch'"),
    ],
    ids=lambda text: text[:20],
)
def test_a_wrong_or_endless_template_is_refused(folder, template, words):
    with pytest.raises(tensorglass.Error, match=words):
        rendered(folder, template)
