"""Tiny tokenizers in the styles of well-known ones, built without a network."""

import io
import json
import random

import pytest

WORDS = [
    "the",
    "a",
    "dog",
    "dogs",
    "walks",
    "walking",
    "talked",
    "über",
    "house",
    "houses",
    "red",
    "garden",
    ",",
    ".",
    "<",
    ">",
    "/",
    "s",
]


def sentences(count, seed=0):
    rng = random.Random(seed)
    return [" ".join(rng.choices(WORDS, k=rng.randint(1, 9))) for _ in range(count)]


def pairs(count, seed=0):
    return list(zip(sentences(count, seed), sentences(count, seed + 100), strict=True))


def sentencepiece_model(size=40):
    library, model = pytest.importorskip("sentencepiece"), io.BytesIO()
    library.SentencePieceTrainer.train(
        sentence_iterator=iter(sentences(200)),
        model_writer=model,
        model_type="bpe",
        vocab_size=size,
        minloglevel=2,
    )
    return library.SentencePieceProcessor(model_proto=model.getvalue())


STYLES = {
    "t5": ("$A </s>", {"pad": "<pad>", "eos": "</s>", "unk": "<unk>"}),
    "bart": ("<s> $A </s>", {"bos": "<s>", "pad": "<pad>", "eos": "</s>", "unk": "<unk>"}),
    "mbart": ("$A </s> <de>", {"pad": "<pad>", "eos": "</s>", "unk": "<unk>"}),
    "bert": ("[CLS] $A [SEP]", {"pad": "[PAD]", "unk": "[UNK]", "cls": "[CLS]", "sep": "[SEP]"}),
    "gpt2": ("$A", {"bos": "<|endoftext|>", "eos": "<|endoftext|>"}),
}


def hugging_face_tokenizer(style):
    transformers, library = map(pytest.importorskip, ("transformers", "tokenizers"))
    models, trainers, cuts = library.models, library.trainers, library.pre_tokenizers
    template, roles = STYLES[style]
    specials = list(dict.fromkeys([*roles.values(), *template.replace("$A", "").split()]))
    options = {"special_tokens": specials, "show_progress": False}
    if style in ("t5", "mbart"):
        model, cut, join = models.Unigram(), cuts.Metaspace(), library.decoders.Metaspace()
        trainer = trainers.UnigramTrainer(vocab_size=50, unk_token="<unk>", **options)
    elif style == "bert":
        model, cut = models.WordPiece(unk_token="[UNK]"), cuts.WhitespaceSplit()
        join = library.decoders.WordPiece(cleanup=False)
        trainer = trainers.WordPieceTrainer(vocab_size=60, **options)
    else:
        model, cut = models.BPE(), cuts.ByteLevel(add_prefix_space=False)
        join = library.decoders.ByteLevel()
        trainer = trainers.BpeTrainer(vocab_size=290, initial_alphabet=cut.alphabet(), **options)
    tokenizer = library.Tokenizer(model)
    tokenizer.pre_tokenizer, tokenizer.decoder = cut, join
    tokenizer.train_from_iterator(sentences(200), trainer)
    tokenizer.post_processor = library.processors.TemplateProcessing(
        template, special_tokens=[(token, tokenizer.token_to_id(token)) for token in specials]
    )
    named = {f"{role}_token": token for role, token in roles.items()}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **named)


def rows(loader, side):
    """Each example's ids without padding, by index."""
    found = {}
    for batch in loader:
        ids = batch.source if side == "source" else batch.target_out
        real = ids[~getattr(batch, f"{side}_mask")].split(
            getattr(batch, f"{side}_lengths").tolist()
        )
        found |= dict(zip(batch.index.tolist(), (row.tolist() for row in real), strict=True))
    return [found[index] for index in sorted(found)]


def _pieces(folder, name, size):
    own = sentencepiece_model(size)
    (folder / name).write_bytes(own.serialized_model_proto())
    return str(folder / name), own.id_to_piece(list(range(3, len(own))))


def _numbered(path, tokens):
    path.write_text(json.dumps({token: i for i, token in enumerate(dict.fromkeys(tokens))}))
    return str(path)


def marian(folder, separate_vocabs=False):
    """The two sides are cut differently, and neither model's own ids are the vocabulary's."""
    source, sources = _pieces(folder, "a.spm", 30)
    target, targets = _pieces(folder, "b.spm", 50)
    specials = ["</s>", "<unk>", "<pad>", ">>fr<<"]
    both = [*specials, *sorted(sources if separate_vocabs else sources + targets)]
    return pytest.importorskip("transformers").MarianTokenizer(
        *(source, target, _numbered(folder / "a.json", both)),
        _numbered(folder / "b.json", specials + targets[::-1]) if separate_vocabs else None,
        separate_vocabs=separate_vocabs,
    )


def multilingual(style, folder, **languages):
    transformers, specials = pytest.importorskip("transformers"), ["<s>", "<pad>", "</s>", "<unk>"]
    model, pieces = _pieces(folder, "a.spm", 30)
    if style == "m2m100":
        vocab = _numbered(folder / "a.json", specials + pieces)
        return transformers.M2M100Tokenizer(vocab, model, **languages)
    if style == "nllb":
        vocab = {token: i for i, token in enumerate(specials + pieces)}
        return transformers.NllbTokenizer(vocab=vocab, merges=[], **languages)
    scored = [(token, -1.0) for token in specials[1:] + pieces]
    return transformers.MBart50Tokenizer(vocab=scored, **languages)
