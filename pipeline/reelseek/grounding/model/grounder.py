"""Turn units of work into predictions, with one loaded model. It knows nothing of where it runs."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean

from reelseek.decoding.decoder import Decoder
from reelseek.errors import ReelseekError
from reelseek.grounding.model.frames import VideoFrames, read_clip
from reelseek.grounding.model.generation import Completion, PrefilledVideo, room_for
from reelseek.grounding.model.loading import LoadedRelease
from reelseek.grounding.model.parser import owned_tokens, parse
from reelseek.grounding.work import Candidate, Prediction, Question, Unit, failures

BATCH_TOKENS = 10_752  # prompts and the room for their answers: 16 ordinary queries, 1.6 GB of the 4B model's cache

Batch = dict[Question, list[int]]


class Grounder:
    """Answers questions with a loaded model. Whatever goes wrong is a failed prediction."""

    def __init__(self, model: LoadedRelease) -> None:
        self.model = model
        self._decoder = Decoder()
        self._reader = ThreadPoolExecutor(1)

    def close(self) -> None:
        self._decoder.close()
        self._reader.shutdown(cancel_futures=True)
        self._decoder.__exit__()

    def run(self, units: Sequence[Unit]) -> Iterator[Prediction]:
        """Yield each prediction once known. Each video is decoded while the model works on the one before."""
        readings = (self._reader.submit(read_clip, self._decoder, unit.path, unit.window) for unit in units)
        upcoming = next(readings, None)
        for unit in units:
            reading, upcoming = upcoming, next(readings, None)
            assert reading is not None
            waiting = {question.id: question for question in unit.questions}
            try:
                for prediction in self._ground(unit, reading.result()):
                    del waiting[prediction.id]
                    yield prediction
            except Exception as error:  # a bad video, or a device out of memory
                yield from failures(waiting.values(), error)

    def _ground(self, unit: Unit, clip: VideoFrames) -> Iterator[Prediction]:
        video_ids = self.model.prompter.video(clip)
        batches: list[Batch] = []
        for question in unit.questions:
            try:
                prompt = self.model.prompter.question(question.query, len(video_ids))
            except ReelseekError as error:
                yield from failures([question], error)
                continue
            if not batches or room_for([*batches[-1].values(), prompt]) > BATCH_TOKENS:
                batches.append({})
            batches[-1][question] = prompt
        if not batches:
            return
        prefilled = PrefilledVideo(self.model, clip, video_ids, max(room_for(batch.values()) for batch in batches))
        for batch in batches:
            completions = prefilled.complete(list(batch.values()))
            for (question, prompt), completion in zip(batch.items(), completions, strict=True):
                try:
                    yield self._predict(unit, question, clip, completion, len(video_ids) + len(prompt))
                except ReelseekError as error:
                    yield from failures([question], error)

    def _predict(
        self, unit: Unit, question: Question, clip: VideoFrames, completion: Completion, prompt_tokens: int
    ) -> Prediction:
        answer, duration_s = completion.answer, question.duration_s or clip.duration_s
        parsed = parse("".join(answer.pieces), duration_s, forced_close=bool(answer.stop_reason))
        owned = owned_tokens(answer.pieces, parsed)
        intervals = parsed.candidates
        if window := unit.window:
            intervals = [(round(window[0] + start, 9), round(window[0] + end, 9)) for start, end in intervals]
        confidences = self.model.confidences(completion.states, owned)
        likelihoods = [fmean(completion.log_likelihoods[token] for token in tokens) for tokens in owned]
        return Prediction(
            id=question.id,
            candidates=list(map(Candidate, intervals, confidences, likelihoods, parsed.sources, owned)),
            duration_s=duration_s,
            response=self.model.prompter.text(answer.ids),
            normalization_status=parsed.status,
            parse_error_code=parsed.error_code,
            truncated=not answer.ended or parsed.error_code == "truncated_output",
            stop_reason=answer.stop_reason,
            prompt_tokens=prompt_tokens,
            generated_tokens=len(answer.ids) + answer.ended,
        )
