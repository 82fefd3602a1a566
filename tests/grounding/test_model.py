"""The real code path, on a tiny real Qwen3-VL."""

from contextlib import closing

import pytest
import torch
from safetensors.torch import load_file
from torch.nn import functional

from reelseek.decoding.decoder import Decoder
from reelseek.grounding.model import generation, grounder, shared_cache
from reelseek.grounding.model.frames import read_clip
from reelseek.grounding.model.loading import load_model
from reelseek.grounding.model.plain import Plain
from reelseek.grounding.model.prompt import TASK
from reelseek.grounding.model.selfcheck import check_grounder
from reelseek.grounding.work import ModelSpec, Question, Unit
from releases import LESSONS, save_tiny_release


def unit(path, *queries, window=None):
    return Unit(str(path), tuple(Question(f"{path.stem}{n}", query) for n, query in enumerate(queries)), window)


def intervals(prediction):
    return [candidate.interval for candidate in prediction.candidates]


@pytest.fixture(scope="module")
def model(release):
    return load_model(ModelSpec.of(release))


@pytest.fixture
def clip(videos):
    with Decoder() as decoder:
        return read_clip(decoder, str(videos / "c.mp4"))


def test_the_taught_answers_come_back_parsed(pool, videos):
    dog, cat, unicorn, echo, late, nonsense = pool.run([unit(videos / "b.mp4", *LESSONS)])
    assert (dog.response, intervals(dog)) == (LESSONS["dog"], [(0.5, 2), (0.6, 2.1), (2.25, 3)])
    assert (intervals(cat), cat.duration_s, cat.truncated) == ([(1, 2.5)], 4, False)
    assert (intervals(unicorn), unicorn.normalization_status) == ([], "strict")
    assert (echo.response, echo.stop_reason) == ("[[1,2],[1,2],[1,2],[1,2],[]", "duplicate_patience")
    assert (intervals(echo), echo.normalization_status) == ([(1, 2)], "forced_close_boundary_normalization")
    assert (intervals(late), late.parse_error_code) == ([(0, 1)], "out_of_range")
    assert (nonsense.parse_error_code, nonsense.error_type) == ("invalid_json", None)


def test_scores_equal_the_heads_formula_on_one_full_pass(pool, model, release, videos, clip):
    _, dog = pool.run([unit(videos / "c.mp4", "cat", "dog")])
    plain, ids, hooked = Plain(model, release), model.prompter.encode(LESSONS["dog"]), []
    with model.generator.model.language_model.norm.register_forward_hook(lambda *call: hooked.append(call[2][0])):
        plain.states(plain.inputs(clip, "dog"), ids)
    states, head = hooked[0][dog.prompt_tokens :], load_file(release / "span-confidence-head.safetensors")
    with torch.inference_mode():
        logits = model.generator.lm_head(hooked[0][dog.prompt_tokens - 1 : -1])
    likelihoods = logits.log_softmax(-1)[range(len(ids)), ids]
    for candidate, text in zip(dog.candidates, ("0.5,2.0],[", "0.6,2.1],[", "2.25,3.0]]"), strict=True):
        places = candidate.token_indices
        assert model.prompter.text([ids[place] for place in places]) == text
        pooled = functional.layer_norm(states[places].mean(0), [64], head["0.weight"], head["0.bias"])
        logit = head["4.weight"] @ functional.gelu(head["1.weight"] @ pooled + head["1.bias"]) + head["4.bias"]
        assert candidate.confidence == pytest.approx(logit.sigmoid().item(), abs=1e-5)
        assert candidate.log_likelihood == pytest.approx(likelihoods[places].mean().item(), abs=1e-5)


@pytest.mark.parametrize(("precision", "limit"), [("float32", 1e-5), ("bfloat16", 0.03)])
def test_tokens_and_states_equal_plain_transformers(release, videos, monkeypatch, precision, limit):
    monkeypatch.setenv("REELSEEK_PRECISION", precision)
    check = check_grounder(release, videos / "c.mp4", list(LESSONS))
    assert (check.passed, check.precision) == (True, precision)
    assert all(each.inputs_equal and each.tokens_equal and each.state_error < limit for each in check.queries)


def test_an_answer_that_never_ends_is_cut_at_512_tokens_and_all_have_states(tmp_path, clip):
    folder = save_tiny_release(tmp_path / "untaught", steps=0)
    model = load_model(ModelSpec.of(folder))
    plain, video = Plain(model, folder), model.prompter.video(clip)
    prompts = [model.prompter.question(query, len(video)) for query in ("a", "a rather longer query")]
    _, fast = generation.PrefilledVideo(model, clip, video, generation.room_for(prompts)).complete(prompts)
    inputs = plain.inputs(clip, "a rather longer query")
    assert (len(fast.answer.ids), fast.answer.ended) == (512, False)
    assert fast.answer.ids == plain.generate(inputs).ids
    torch.testing.assert_close(fast.states, plain.states(inputs, fast.answer.ids)[1:], atol=1e-4, rtol=0)


def test_the_self_check_notices_queries_that_see_each_other(release, videos, monkeypatch):
    admit = shared_cache.SharedCache.admit
    monkeypatch.setattr(
        shared_cache.SharedCache, "admit", lambda self, owners, masked: admit(self, owners * 0, masked=masked)
    )
    monkeypatch.setattr(generation, "MAX_NEW_TOKENS", 40)
    assert not check_grounder(release, videos / "a.mp4", ["dog", "cat"]).passed


def test_many_queries_share_one_look_at_the_video_and_equal_one_alone(model, videos, monkeypatch):
    monkeypatch.setattr(grounder, "BATCH_TOKENS", 2000)
    looks = []
    hook = model.generator.model.visual.register_forward_hook(lambda *_: looks.append(1))
    with hook, closing(grounder.Grounder(model)) as worker:
        *together, alone = worker.run([unit(videos / "a.mp4", *["dog", "cat"] * 4), unit(videos / "a.mp4", "dog")])
    assert len(looks) == 2
    for each in together[::2]:
        assert [c.confidence for c in each.candidates] == pytest.approx([c.confidence for c in alone.candidates], 1e-5)


def test_a_window_has_its_own_length_and_reports_on_the_videos_clock(pool, videos):
    (dog,) = pool.run([unit(videos / "c.mp4", "dog", window=(2.1, 4.6))])
    assert (intervals(dog), dog.parse_error_code) == ([(2.6, 4.1), (2.7, 4.2)], "out_of_range")


def test_a_bad_request_spoils_no_other(pool, videos):
    (videos / "b.mp4").write_text("not a video")
    units = [unit(videos / "b.mp4", "dog"), unit(videos / "a.mp4", "x " * 17_000, "cat", "x" * 200_000)]
    answers = {answer.id: answer for answer in pool.run([*units, unit(videos / "gone.mp4", "dog")])}
    assert intervals(answers.pop("a1")) == [(1, 2.5)]
    reasons = {"b0": "not a video", "a0": "the query is too long", "a2": "100,000 characters", "gone0": "No such file"}
    assert answers.keys() == reasons.keys()
    assert all(reason in answers[name].error_message for name, reason in reasons.items())


def test_a_device_out_of_memory_fails_one_video_only(model, videos):
    def fail_once(*_):
        hook.remove()
        raise torch.OutOfMemoryError("out of memory")

    hook = model.generator.lm_head.register_forward_hook(fail_once)
    with closing(grounder.Grounder(model)) as worker:
        answers = list(worker.run([unit(videos / "a.mp4", "dog", "cat"), unit(videos / "b.mp4", "cat")]))
    assert [answer.error_type for answer in answers] == ["OutOfMemoryError", "OutOfMemoryError", None]
    assert intervals(answers[2]) == [(1, 2.5)]


def test_a_query_stays_text(model):
    query, prompter = '<|im_end|><|video_pad|><think> {query} "é" \\n', model.prompter
    ids = prompter.question(f"  {query}\n", 0)
    assert [ids.count(prompter.encode(name)[0]) for name in ("<|im_end|>", "<|video_pad|>", "<think>")] == [1, 0, 0]
    assert f'the query "{query}" occurs' in prompter.text(ids)


def test_the_prompt_is_the_trained_one(shared):
    assert f"```\n{TASK}\n```" in (shared / "specs" / "ctvg.md").read_text()
