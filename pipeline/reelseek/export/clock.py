"""Write a time in a video as people read it."""


def clock(seconds: float, tenths: bool = True) -> str:
    minutes, rest = divmod(round(seconds * 10), 600)
    lead = f"{minutes // 60}:{minutes % 60:02d}" if minutes >= 60 else str(minutes)
    return f"{lead}:{rest / 10:04.1f}" if tenths else f"{lead}:{rest // 10:02d}"
